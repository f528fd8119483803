"""Where files and journals are kept: a local folder, or HDFS."""
