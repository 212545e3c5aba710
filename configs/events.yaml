# A rolling window of daily partitions, with the last two days held out.
source:
  format: parquet
  path: "data/events/dt={dt}/*.parquet"
  last: {dt: 30}
where: {quality: ok}
splits: {column: dt, last: {validation: 2}}
output: ../out/events
