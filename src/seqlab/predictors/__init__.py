"""From token ids to answers. Free of Lightning, so that prediction starts quickly."""
