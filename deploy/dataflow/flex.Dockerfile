# A Flex Template's launcher, which serves as the workers' image too. From the project's root:
#   docker build -f deploy/dataflow/flex.Dockerfile --build-arg WORKER=IMAGE -t FLEX_IMAGE .
ARG WORKER
FROM ${WORKER}

COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY deploy/dataflow/launch.py /opt/launcher/launch.py
# Dataflow starts the launcher by its path, so the entry point stays the worker's.
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/launcher/launch.py
