"""Signs in to iMIS and fetches pages without parsing them. Prints how many came.

imis_fetch.py URL USERNAME PASSWORD FILE_OF_PAGES
"""

import json
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

url, username, password, listing = sys.argv[1:]
site = urlsplit(url)
connection = HTTPConnection(site.netloc)
form = {"grant_type": "password", "username": username, "password": password}
connection.request("POST", f"{site.path}/token", urlencode(form))
headers = {"Authorization": f"Bearer {json.load(connection.getresponse())['access_token']}"}
fetched = 0
for page in Path(listing).read_text().splitlines():
    connection.request("GET", page, headers=headers)
    reply = connection.getresponse()
    reply.read()
    fetched += reply.status == 200
print(fetched)
