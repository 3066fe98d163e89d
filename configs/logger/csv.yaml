csv:
  _target_: seqlab.training.loggers.Csv
  save_dir: ${output_dir}
  name: csv
