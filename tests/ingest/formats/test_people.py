import pytest

from cryo_daemon.ingest.findings import Found, Unrecognised
from cryo_protocol.errors import BadInput
from tests.ingest.support import one, only, piped, read, sessions, write, zipped


def spoken(session):
    return [(m.speaker, m.content, m.created_at) for m in session.messages if not m.hidden]


@pytest.mark.parametrize(
    "stamp",
    [
        "\u200e[14.03.25, 21:05:00]",
        "3/14/25, 9:05\u202fPM -",
        "14/03/2025 à 21:05 -",
        "[2025-03-14, 21:05:00]",
        "14-03-2025 09:05 p. m. -",
    ],
)
def test_whatsapp_in_each_locale(stamp):
    text = f'{stamp} Wren created group "Plan: B"\n{stamp} Wren: See: this\n\nand that\n{stamp} Pike: ok\n'
    session = one(piped(text, timezone="UTC"))
    assert spoken(session) == [("Wren", "See: this\n\nand that", 1741986300), ("Pike", "ok", 1741986300)]
    assert (session.people, session.title, len(session.messages)) == (True, "Wren, Pike", 3)


def test_a_later_whatsapp_export_is_the_same_chat(tmp_path):
    text = "[14.03.25, 21:05:00] Wren: ok\n" * 2
    before = one(piped(text))
    path = write(
        tmp_path,
        {"WhatsApp Chat - Orchard (1).zip": zipped({"_chat.txt": text + "[15.03.25, 08:00:00] Pike: hi"})},
    )
    after = one(read(path))
    assert (after.id, after.messages[:2], after.title) == (before.id, before.messages, "Orchard")
    assert len({message.id for message in after.messages}) == 3


def test_whatsapp_dates_are_never_guessed():
    def chat(*dates):
        return "".join(f"{date}/1970, 00:00 - Wren: hi\n" for date in dates)

    with pytest.raises(BadInput, match="--date-order"):
        piped(chat("01/02"))
    with pytest.raises(BadInput, match="order mdy"):
        piped(chat("14/02"), date_order="mdy")
    assert one(piped(chat("01/02"), date_order="mdy", timezone="UTC")).created_at == 86400
    assert one(piped(chat("01/05", "02/01"), timezone="UTC")).created_at == 4 * 86400


def test_logs_are_no_chats_and_people_can_be_left_out():
    with pytest.raises(Unrecognised):
        piped("[2025-03-14 21:05:00] INFO: started\n")
    with pytest.raises(Unrecognised, match="between people"):
        piped("[14.03.25, 21:05:00] Wren: ok\n", people=False)


def test_telegram_alone_and_in_an_account():
    records = [
        {"id": 1, "type": "service", "date_unixtime": "5", "actor": "Wren", "action": "create_group"},
        {
            "id": 2,
            "type": "message",
            "date_unixtime": "6",
            "from": "Wren",
            "text": ["See ", {"text": "this", "href": "https://example.org"}],
        },
        {
            "id": 3,
            "type": "message",
            "date": "1970-01-01T01:00:07",
            "from": None,
            "text": "",
            "photo": "photos/p.jpg",
        },
    ]
    chat = {"name": "Orchard", "type": "private_group", "id": 9, "messages": records}
    session = one(piped(chat, timezone="Europe/Paris"))
    assert spoken(session) == [
        ("Wren", "See this (https://example.org)", 6),
        (None, "[attachment: p.jpg]", 7),
    ]
    account = {
        "about": "",
        "personal_information": {},
        "contacts": ["x" * 300_000],
        "chats": {"list": [chat]},
    }
    assert one(piped(account, timezone="Europe/Paris")) == session
    assert (session.id, session.title, session.people) == ("telegram-9", "Orchard", True)


def test_slack_zipped_or_unpacked(tmp_path):
    text = "<@U2> <!here> see <#C1> &amp;lt; <https://example.org/f?t=xoxe-1-2|file>"
    members = {
        "users.json": [
            {"id": "U1", "name": "w", "profile": {"display_name": "Wren"}},
            {"id": "U2", "name": "pike"},
        ],
        "channels.json": [{"id": "C1", "name": "orchard"}],
        "orchard/2025-03-04.json": [{"type": "message", "user": "U1", "ts": "1741082400.0001", "text": text}],
        "orchard/2025-03-05.json": [
            {
                "type": "message",
                "user": "U2",
                "ts": "1741168800.0002",
                "thread_ts": "1741082400.0001",
                "files": [{"name": "a.pdf", "url_private": "secret"}],
            }
        ],
    }
    write(tmp_path, members)
    findings = piped(zipped(members))
    assert sessions(findings) == sessions(read(tmp_path))
    assert {(found.session.id, found.extends) for found in only(Found, findings)} == {("slack-C1", True)}
    first, second = sessions(findings)
    assert spoken(first) == [
        ("Wren", "@pike @here see #orchard &lt; file (https://example.org/f)", 1741082400)
    ]
    assert spoken(second) == [("pike", "[attachment: a.pdf]", 1741168800)]
    assert second.messages[0].parent_id == first.messages[0].id


def test_a_slack_app_s_message_of_blocks_alone_is_kept(tmp_path):
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "Firing done"}},
        {"type": "section", "fields": [{"type": "mrkdwn", "text": "cone 6 &amp; hold"}]},
        {"type": "context", "elements": [{"type": "mrkdwn", "text": "<!here>"}]},
    ]
    posted = {"type": "message", "username": "kiln", "blocks": blocks}
    day = [posted | {"ts": "1741082400.1", "text": ""}, posted | {"ts": "1741082401.1", "text": "Done"}]
    write(tmp_path, {"studio/2025-03-04.json": day})
    [session] = sessions(read(tmp_path))
    assert [each.content for each in session.messages] == ["Firing done\n\ncone 6 & hold\n\n@here", "Done"]


def test_whatsapp_in_arabic():
    chat = "\u200f١٤\u200f/١\u200f/١٩٧٠، ٩:٠٥ م - ليلى: وصل\n"
    (message,) = one(piped(chat, timezone="UTC")).messages
    assert (message.speaker, message.created_at) == ("ليلى", 13 * 86400 + 21 * 3600 + 300)


@pytest.mark.parametrize(
    "name", ["Wren\xa0Pike", "Wren Pike\xa0", "\x1b[1mWren Pike\x1b[0m", "\u2068Wren Pike\u2069"]
)
def test_a_whatsapp_speaker_is_one_however_the_name_is_spaced_or_coloured(name):
    session = one(piped(f"[14.03.25, 21:05:00] Wren Pike: a\n\x1b[0m[14.03.25,\xa021:06:00] {name}: b\n"))
    assert [(message.speaker, message.content) for message in session.messages] == [
        ("Wren Pike", "a"),
        ("Wren Pike", "b"),
    ]
