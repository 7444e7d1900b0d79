from cryo_daemon.vault.reading.relatives import related_sessions


def test_one_shared_word_does_not_make_a_conversation_related(archive):
    archive.add("own", "glaze crazing after firing stoneware kiln schedule cooling")
    archive.add("near", "stoneware glaze crazing with a fast kiln cooling schedule")
    archive.add("far", "schedule a dentist visit")
    for number in range(10):
        archive.add(f"other-{number}", f"nothing alike {number}")
    assert [one.id for one in related_sessions(archive.vault.reader(), "own", 5)] == ["near"]
