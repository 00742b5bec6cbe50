"""Turns clicks in Slack into ordinary votes. Bolt receives them, over a socket or from the route that it is given."""

import logging
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from starlette.responses import Response

from pausedesk.desk.bulk import agreeing
from pausedesk.desk.sources import Sources
from pausedesk.errors import BadInput, DeskError, NotAllowed, NotFound, Stale, Unavailable, log_failure
from pausedesk.models.data import digest
from pausedesk.models.decisions import Reply
from pausedesk.models.people import Person, same_name
from pausedesk.rules.access import OPERATOR
from pausedesk.sections import SlackSettings
from pausedesk.settings import Settings
from pausedesk.slack import blocks
from pausedesk.slack.blocks import Click
from pausedesk.slack.web import LOGGER, SlackFailed, Web
from pausedesk.store.desk.posts import Posts

# isort: split
# Without the extra, the import of `web` has said what to install.
from slack_bolt import App, BoltRequest
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackClientError

log = logging.getLogger("pausedesk")
# Slack shows an error unless it hears back within three seconds.
FORM_SECONDS = 1.5


class Clicks:
    def __init__(self, settings: Settings, slack: SlackSettings, sources: Sources) -> None:
        self._settings, self._slack, self._sources, self._web = settings, slack, sources, Web(slack)
        # Votes have threads of their own, so that a slow source keeps no click from being acknowledged.
        self._votes, self._listeners = ThreadPoolExecutor(8), ThreadPoolExecutor(32)
        self._socket: SocketModeHandler | None = None
        self._workspace: str | None = None
        bot = AuthorizeResult(enterprise_id=None, team_id=None, bot_token=slack.bot_token.get_secret_value())
        self._app = App(
            client=self._web.client,
            # Otherwise Bolt would ask Slack who it is while the first click waits.
            authorize=lambda: bot,
            signing_secret=slack.signing_secret.get_secret_value() if slack.signing_secret else "",
            request_verification_enabled=bool(slack.signing_secret),
            ssl_check_enabled=False,
            listener_executor=self._listeners,
            logger=LOGGER,
        )
        self._app.error(lambda error: log.error("A message from Slack could not be handled (%s)", type(error).__name__))
        self._app.action(blocks.OPEN)(lambda ack: ack())
        self._app.action(re.compile(r"^vote-\d+$"))(self._clicked)
        self._app.view(blocks.FORM)(self._submitted)

    def received(self, body: bytes, headers: Mapping[str, str]) -> Response:
        """It waits for the acknowledgement."""
        assert self._slack.signing_secret
        try:
            answer = self._app.dispatch(BoltRequest(body=body.decode(), headers=dict(headers)))
        except (ValueError, TypeError, AttributeError, RecursionError):
            return Response(status_code=400)
        return Response(answer.body, answer.status, media_type="application/json")

    def keep_connected(self) -> None:
        """In Socket Mode. Raises while there is no connection."""
        assert self._slack.app_token
        if self._socket and self._socket.client.is_connected():
            return
        self._disconnect()
        self._socket = SocketModeHandler(self._app, self._slack.app_token.get_secret_value(), logger=LOGGER)
        with suppress(OSError, SlackClientError):
            self._socket.client.connect()
        if not self._socket.client.is_connected():
            raise Unavailable("There is no connection to Slack. If that lasts, check slack.app_token")

    def close(self) -> None:
        self._disconnect()
        for threads in (self._listeners, self._votes):
            threads.shutdown()

    def _disconnect(self) -> None:
        if self._socket:
            self._socket.client.close()

    def _clicked(self, ack: Callable[..., object], body: Any, action: Any) -> None:
        ack()
        click = Click.model_validate_json(action["value"]).model_copy(update={"channel": body["channel"]["id"]})
        if not click.fields:
            vote = self._votes.submit(self._vote, body["user"], click, {}, digest(action.get("action_ts")))
            return self._report(vote, body["user"], click)
        try:
            self._web.call("views.open", trigger_id=body["trigger_id"], view=blocks.form(click))
        except SlackFailed as error:
            self._tell(body["user"], click, f"The form did not open, so nothing was decided. {error}.")
        return None

    def _submitted(self, ack: Callable[..., object], body: Any, view: Any) -> None:
        click = Click.model_validate_json(view["private_metadata"])
        typed = {name: view["state"]["values"][name][name]["value"] or "" for name in click.fields}
        vote = self._votes.submit(self._vote, body["user"], click, typed, digest([view["id"], typed]))
        if wait([vote], FORM_SECONDS).done and isinstance(error := vote.exception(), BadInput):
            ack(response_action="errors", errors={next(iter(typed)): str(error)})
        else:
            ack()
            self._report(vote, body["user"], click)

    def _vote(self, user: Any, click: Click, typed: dict[str, str], key: str) -> str:
        """Gives what its person must be told."""
        who = self._person(user)
        source = self._sources.of_pause(OPERATOR, click.pause)
        review, tables = source.reviews.review(OPERATOR, click.pause), source.connection.tables
        is_offered = click.action in (offer.action for offer in blocks.offered(review))
        if not (review.decision and review.decision.stands) and not (is_offered and click.seen == blocks.seen(review)):
            Posts(tables.database, tables.store_name).queue(click.pause)
            raise Stale("This request has changed since its message was drawn, so nothing was decided. Read it again")
        voters = [vote.voter for vote in review.card.votes]
        reply = Reply(action=click.action, fields=typed, seen=voters, key=key, channel=f"Slack {click.channel}")
        try:
            tally = source.voting.vote(who, click.pause, agreeing(reply, review.card.headline))
        except NotFound:
            raise NotAllowed("This request is another team's, or is gone, so nothing was decided") from None
        return " ".join([tally.summary] * bool(tally.voided) + [*tally.warnings])

    def _person(self, user: Any) -> Person:
        """A member of the app's own workspace, whose address is a name in `people`."""
        self._workspace = self._workspace or self._web.call("auth.test")["team_id"]
        known = self._web.call("users.info", user=user["id"])["user"]
        address = same_name(known.get("profile", {}).get("email") or "")
        is_member = known.get("team_id") == self._workspace and known.get("is_email_confirmed", True)
        if not is_member or any(map(known.get, ("deleted", "is_bot", "is_stranger"))) or "@" not in address:
            raise NotAllowed("Slack gives no confirmed address of yours in this workspace, so nothing was decided")
        if not self._settings.person(address).roles:
            raise NotAllowed(f"The desk gives {address} no role, so nothing was decided. Ask an admin for one")
        return self._settings.local_person(address)

    def _report(self, vote: Future[str], user: Any, click: Click) -> None:
        def report(_: object) -> None:
            if (error := vote.exception()) and not isinstance(error, DeskError):
                log_failure("A click in Slack failed", error)
                error = DeskError("This failed, and the desk's log says why. Check whether it was recorded")
            if text := str(error) if error else vote.result():
                self._tell(user, click, text)

        vote.add_done_callback(report)

    def _tell(self, user: Any, click: Click, text: str) -> None:
        try:
            self._web.call("chat.postEphemeral", channel=click.channel, user=user["id"], **blocks.notice(text))
        except SlackFailed as error:
            log.warning("Someone could not be told what came of their click. %s", error)
