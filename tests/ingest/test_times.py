from datetime import UTC, datetime

import pytest

from cryo_daemon.ingest.times import moment, zone_named

EVENING = int(datetime(2025, 3, 14, 21, 5, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-14T21:05:00Z",
        "2025-03-14t22:05:00.123456789+01:00",
        "2025/03/14 21:05",
        "14.03.25, 21:05:00",
        "03/14/2025 at 9:05 PM",
        "3/14/25, 9:05\u202fp. m.",
        "Mar 14, 2025, 9:05:00 PM UTC",
        "14 March 2025 21.05",
        "Fri, 14 Mar 2025 16:05:00 -0500",
        "March 14th, 2025 23:05 GMT+02:00",
        "2025/3/14 下午9:05",
        " 1741986300 ",
    ],
)
def test_spellings_of_one_time(written):
    assert moment(written) == EVENING


def test_twelve_o_clock_zones_and_orders():
    assert moment("1/1/1970 12:01 AM") == 60
    assert moment("1/1/1970 12:00 PM") == 12 * 3600
    assert moment("2025-03-14 22:05", zone_named("Europe/Paris")) == EVENING
    assert [moment("01/02/1970", UTC, order) for order in ("dmy", "mdy", None)] == [31 * 86400, 86400, None]
    assert moment("31/02/2025") is None
