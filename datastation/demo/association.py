"""A made-up association. The same size and seed always give the same people."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any

Row = dict[str, Any]

# Each table's columns, with their types as iMIS names them.
MEMBER_COLUMNS = {
    "ID": "String",
    "FirstName": "String",
    "LastName": "String",
    "Email": "String",
    "MemberType": "String",
    "Status": "String",
    "Chapter": "String",
    "PaidThrough": "DateTime",
    "Balance": "Decimal",
    "UpdatedOn": "DateTime",
}
EVENT_COLUMNS = {
    "EventCode": "String",
    "Title": "String",
    "Chapter": "String",
    "StartsOn": "DateTime",
    "Capacity": "Int32",
    "IsOnline": "Boolean",
}
TRANSACTION_COLUMNS = {
    "TransactionNumber": "Int32",
    "LineNumber": "Int32",
    "ID": "String",
    "Product": "String",
    "Amount": "Decimal",
    "TransactionDate": "DateTime",
}

_FIRST_NAMES = ("Ada", "Bao", "Chloé", "Dev", "Elena", "Femi", "Grace", "Hiro", "Imani", "José", "Kai", "Zoë")
_LAST_NAMES = ("Abara", "Berg", "Chen", "Díaz", "Evans", "Haddad", "Kim", "Müller", "O'Neil", "Patel", "Ross")
_CHAPTERS = ("North", "South", "East", "West")
_TOPICS = ("Annual Meeting", "Ethics Workshop", "Leadership Forum", "New Member Welcome", "Policy Briefing")
_PRICES = {"DUES": "195.00", "CHAPTER": "25.00", "JOURNAL": "48.50", "DONATION": "100.00"}
_FIRST_ID = 10001
_NEW_YEAR = datetime(2025, 1, 1)
_SECONDS_A_YEAR = 365 * 86400


class Association:
    """Members are keyed by ID, events by EventCode, transactions by TransactionNumber and LineNumber.

    Dates are text without a zone, as iMIS gives them. The site's clock is UTC.
    """

    def __init__(self, size: int = 1000, seed: int = 1) -> None:
        self._random = Random(seed)
        self.members = [self._member(_FIRST_ID + number) for number in range(size)]
        self.events = [self._event(number) for number in range(1, 25)]
        self.transactions = [line for number in range(1, size // 4 + 1) for line in self._purchase(number)]

    def edit_members(self, count: int) -> list[str]:
        """Renews that many members for a year, and returns their IDs."""
        chosen = self._random.sample(self.members, count)
        for member in chosen:
            member["PaidThrough"] = f"{int(member['PaidThrough'][:4]) + 1}-12-31T00:00:00"
            member["Status"] = "A"
            member["UpdatedOn"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S")
        return sorted(member["ID"] for member in chosen)

    def _member(self, number: int) -> Row:
        pick = self._random.choice
        return {
            "ID": str(number),
            "FirstName": pick(_FIRST_NAMES),
            "LastName": pick(_LAST_NAMES),
            "Email": f"member{number}@example.org" if number % 40 else None,
            "MemberType": pick(("M", "M", "M", "STU", "RET")),
            "Status": "A" if self._random.random() < 0.9 else "I",
            "Chapter": pick(_CHAPTERS),
            "PaidThrough": f"{pick((2025, 2026, 2027))}-12-31T00:00:00",
            "Balance": Decimal(pick(("0.00", "0.00", "0.00", "25.00", "48.50", "195.00"))),
            "UpdatedOn": self._moment(),
        }

    def _event(self, number: int) -> Row:
        chapter = self._random.choice(_CHAPTERS)
        return {
            "EventCode": f"EV{number:03}",
            "Title": f"{chapter} {self._random.choice(_TOPICS)}",
            "Chapter": chapter,
            "StartsOn": f"2027-{(number + 1) // 2:02}-{self._random.randint(1, 28):02}T09:00:00",
            "Capacity": self._random.choice((40, 120, 500)),
            "IsOnline": number % 3 == 0,
        }

    def _purchase(self, number: int) -> list[Row]:
        buyer, moment = self._random.choice(self.members), self._moment()
        products = self._random.sample(list(_PRICES), self._random.randint(1, 3))
        return [
            {
                "TransactionNumber": number,
                "LineNumber": line,
                "ID": buyer["ID"],
                "Product": product,
                "Amount": Decimal(_PRICES[product]),
                "TransactionDate": moment,
            }
            for line, product in enumerate(products, 1)
        ]

    def _moment(self) -> str:
        return (_NEW_YEAR + timedelta(seconds=self._random.randrange(_SECONDS_A_YEAR))).isoformat()
