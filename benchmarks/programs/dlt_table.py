"""dlt's fastest way from the members table to CSV.

dlt_table.py URL FOLDER
"""

import sys

import dlt
from dlt.sources.sql_database import sql_table

url, folder = sys.argv[1:]
members = sql_table(
    url,
    table="members",
    backend="connectorx",
    chunk_size=100_000,
    backend_kwargs={"conn": url, "return_type": "arrow_stream"},
)
destination = dlt.destinations.filesystem(f"{folder}/out")
pipeline = dlt.pipeline("benchmark", pipelines_dir=f"{folder}/state", destination=destination)
pipeline.run(members, loader_file_format="csv")
