import pytest

from memtoll.harness.commands.proxy_options import warn_of_reused_run
from memtoll.proxy.server.config import ProxyConfig
from tests.support.tapes import record


@pytest.mark.parametrize(("arm", "warning"), [("none", "costs both attempts"), ("notes", "with another arm")])
def test_a_run_name_that_is_taken_is_pointed_out(store, capsys, arm, warning):
    config = ProxyConfig(store=store, upstream="http://127.0.0.1:1/v1", run="r", arm=arm)
    warn_of_reused_run(config)
    assert capsys.readouterr().err == ""
    record(store, "r", [{}], arm="none")
    warn_of_reused_run(config)
    assert warning in capsys.readouterr().err
