import sys
import time
from datetime import datetime, timedelta

import pytest

from cryo_daemon.cli.render.formatting import local_time
from cryo_daemon.cli.system_zone import SystemZone


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot choose its zone there")
def test_each_time_has_the_offset_of_its_own_season(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        zone = SystemZone(timedelta(hours=1))
        shown = [local_time(seconds, zone) for seconds in (1_705_320_000, 1_721_044_800)]
        offset = zone.utcoffset(datetime(2024, 7, 15, 14))
    time.tzset()
    assert (shown, offset) == (["2024-01-15 13:00", "2024-07-15 14:00"], timedelta(hours=2))
