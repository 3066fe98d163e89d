# For commands that write their output and nothing else.
defaults:
  - default
  - _self_

run:
  dir: .
job_logging:
  handlers:
    console:
      stream: ext://sys.stderr
  root:
    handlers: [console]
