"""dlt's REST source, from an iMIS query to CSV.

dlt_imis.py URL USERNAME PASSWORD ENDPOINT QUERY FOLDER
"""

import os
import sys

import dlt
import requests
from dlt.sources.rest_api import rest_api_source


def flat_row(item):
    del item["$type"]
    return item


def entity_row(item):
    values = ((each["Name"], each.get("Value")) for each in item["Properties"]["$values"])
    return {name: value["$value"] if isinstance(value, dict) else value for name, value in values}


url, username, password, endpoint, query, folder = sys.argv[1:]
os.environ["SCHEMA__NAMING"] = "direct"  # keeps the columns' names
os.environ["DATA_WRITER__QUOTING"] = "quote_minimal"  # or a null is written as empty text
form = {"grant_type": "password", "username": username, "password": password}
client = {
    "base_url": f"{url}/",
    "auth": {"token": requests.post(f"{url}/token", data=form).json()["access_token"]},
    "paginator": {"type": "offset", "limit": 500, "total_path": "TotalCount"},
}
members = {
    "name": "members",
    "endpoint": {
        "path": f"api/{endpoint}",
        "params": {"QueryName": query},
        "data_selector": "Items.'$values'",
    },
    "processing_steps": [{"map": flat_row if endpoint == "query" else entity_row}],
}
destination = dlt.destinations.filesystem(f"{folder}/out")
pipeline = dlt.pipeline("benchmark", pipelines_dir=f"{folder}/state", destination=destination)
pipeline.run(rest_api_source({"client": client, "resources": [members]}), loader_file_format="csv")
