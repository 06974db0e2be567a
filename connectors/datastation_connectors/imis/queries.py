"""Asks a site for one query's definition and pages, and explains its refusals."""

import json
from collections.abc import Mapping
from urllib.parse import quote, urlencode

from datastation.contracts.context import Context
from datastation.contracts.errors import Failure
from datastation_connectors.http.messages import Body, Reply
from datastation_connectors.imis.definition import Definition, definition_request, read_definition
from datastation_connectors.imis.pages import Envelope, read_envelope
from datastation_connectors.imis.session import NOT_IMPLEMENTED, Session, decoded

PAGE_SIZE = 500

_BY_LABEL, _BY_POSITION = "api/query", "api/iqa"  # how each endpoint takes the answers to prompts
_NOT_THERE = (404, NOT_IMPLEMENTED)
_OWN_ARGUMENTS = {"queryname", "limit", "offset"}


class QueryRunner:
    def __init__(
        self, session: Session, context: Context, path: str, given: Mapping[str, str | None]
    ) -> None:
        self.path = path
        self._session = session
        self._context = context
        self._endpoint: str | None = context.recall(session.key("endpoint"))
        self.definition = self._find_definition()
        as_given = [(label, answer or "") for label, answer in given.items()]
        self._answers = self.definition.answers(path, given) if self.definition else as_given

    def page(self, offset: int, limit: int = PAGE_SIZE) -> Envelope:
        for endpoint in self._endpoints():
            arguments = [("QueryName", self.path), ("limit", limit), ("offset", offset)]
            query = urlencode([*arguments, *self._prompt_arguments(endpoint)], quote_via=quote)
            reply = self._session.send("GET", f"{endpoint}?{query}")
            if reply.status not in _NOT_THERE:
                break
        self._require_accepted(reply)
        page = decoded(reply, read_envelope)
        # Only rows prove an endpoint: a missing one and a query not ticked for REST both give 404.
        if endpoint != self._endpoint:
            self._endpoint = endpoint
            self._context.remember(self._session.key("endpoint"), endpoint)
        return page

    def _endpoints(self) -> tuple[str, ...]:
        """An upgrade may take the older endpoint away, but never the newer."""
        if self._endpoint == _BY_POSITION:
            return _BY_POSITION, _BY_LABEL
        return (_BY_LABEL,) if self._endpoint else (_BY_LABEL, _BY_POSITION)

    def _find_definition(self) -> Definition | None:
        """None where the account may not see definitions. It may still run the query."""
        body = Body.of(json.dumps(definition_request(self.path)), "application/json")
        reply = self._session.send("POST", "api/QueryDefinition/_execute", body)
        if not reply.succeeded:
            self._context.log.debug(f"Going on without the query's definition. {reply}")
            return None
        if definition := decoded(reply, read_definition):
            return definition
        raise Failure(
            f"iMIS has no query at {self.path}: copy its path from the query's Summary tab, "
            "and check that the account may read its folder."
        )

    def _prompt_arguments(self, endpoint: str) -> list[tuple[str, str]]:
        answered = [(label, answer) for label, answer in self._answers if answer]
        if endpoint == _BY_LABEL:
            for label, _ in answered:
                if label.lower() in _OWN_ARGUMENTS:
                    raise Failure(
                        f"The query {self.path} has a prompt labelled '{label}', a word that iMIS's REST API "
                        "reserves: give it another label on the query's Filters tab in iMIS."
                    )
            return answered
        if answered and self.definition is None:
            raise Failure(
                f"iMIS neither runs {self.path} by its prompts' labels nor shows their order: check the "
                "path, tick 'Available via the REST API' on its Security tab, and give the account "
                "staff rights."
            )
        return [("Parameter", answer) for _, answer in self._answers]

    def _require_accepted(self, reply: Reply) -> None:
        if reply.status in _NOT_THERE:
            doubt = "" if self.definition else "check its path, "
            raise Failure(
                f"iMIS does not offer {self.path} over REST: {doubt}tick 'Available via the REST API' on the "
                "query's Security tab, and check that the account may read the query and its folder."
            )
        if reply.status == 403:
            raise Failure(
                f"The account may not run {self.path}: in iMIS, give it read access on the query's "
                f"Security tab and on its folder. {reply}"
            )
        if reply.status == 400:
            open_prompts = ", ".join(f"'{label}'" for label, answer in self._answers if not answer)
            which = f" (left open: {open_prompts})" if open_prompts else ""
            raise Failure(
                f"iMIS refused to run {self.path}: answer each required prompt in the job's "
                f"parameters{which} or make it optional on the query's Filters tab, and check that "
                f"the query runs in iMIS. {reply}"
            )
