# For commands that write their output and nothing else.
defaults:
  - default
  - _self_

run:
  dir: .
output_subdir: null
job_logging:
  handlers:
    console:
      stream: ext://sys.stderr
    file:
      delay: true
  root:
    handlers: [console]
