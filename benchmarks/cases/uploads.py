"""From PostgreSQL to OpenSSH's SFTP server."""

from harness.contenders import Station, file_step
from harness.measuring import Contender
from harness.outputs import empty
from harness.postgres import MEMBERS
from harness.report import within
from harness.sshd import sftp_server

TARGET = "in/members.csv"


def sftp(bench):
    """A run also reads and formats, which `sftp` does not. So both uploads are timed at the server."""
    export = Station(bench, [file_step()])
    export.run()
    with sftp_server(bench.new_folder()) as server:
        uploaded = server.root / TARGET

        def upload_seconds():
            """From the making of the file's folder to the file's last write or its renaming."""
            return uploaded.stat().st_ctime - server.root.stat().st_mtime

        shared = {
            "check": lambda _: bench.check(uploaded.parent.iterdir(), MEMBERS),
            "prepare": lambda: empty(server.root),
            "clock": upload_seconds,
        }
        # We have the server flush a file to disk before its hashes are recorded, as `put -f` does.
        unflushed, peer = (
            Contender(
                f"OpenSSH's `sftp`, `{put}` (at the server)",
                server.sftp_command("mkdir in", f'{put} "{export.out}/members.csv" {TARGET}'),
                **shared,
            )
            for put in ("put", "put -f")
        )
        station = Station(bench, [file_step(path=TARGET)], connections={"out": server.connection})
        ours = station.contender("SFTP upload (at the server)", **shared)
        bench.compare(unflushed, peer, ours)
    yield within(ours, peer, 1.25)
    yield within(ours, unflushed, 1.25)
