"""A nightly build for Airflow 3. Install the command in an environment of its own."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

COMMAND = "/opt/shardwright/bin/shardwright"

with DAG(
    "shardwright_boxes",
    schedule="30 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,  # a build reads the inputs as they are now
    max_active_runs=1,
) as dag:
    build = BashOperator(
        task_id="build",
        bash_command=f"{COMMAND} build /etc/shardwright/boxes.yaml --json",  # its result becomes the task's XCom
        execution_timeout=timedelta(hours=6),
        retries=1,
    )
    build >> BashOperator(task_id="prune", bash_command=f"{COMMAND} prune /data/sets/boxes --keep 7 --json")
