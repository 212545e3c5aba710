# Workers that start without installing TensorFlow, for Dataflow and for Flink. From the project's root:
#   docker build -f deploy/dataflow/worker.Dockerfile -t IMAGE .
# Python's minor version and Beam's version must be those of the machine that submits the job.
FROM apache/beam_python3.11_sdk:2.78.0

WORKDIR /opt/shardwright
COPY pyproject.toml constraints.txt README.md ./
COPY pipeline pipeline
COPY transforms transforms
COPY builder builder
COPY sources sources
COPY columns columns
COPY settings settings
COPY inspection inspection
COPY records records
# Add the libraries of your own `preprocess` or `reader` to this line.
RUN pip install --no-cache-dir --constraint constraints.txt '.[gcp,aws]'
