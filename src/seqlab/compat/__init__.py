"""What keeps programs and files of earlier releases working. New code needs none of it."""
