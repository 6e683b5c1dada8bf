from seamgate.processors.memo import Memo


def test_what_repeats_is_judged_once_and_memory_stays_within_the_limit():
    judged = []

    def judge(texts):
        judged.extend(texts)
        return {text: "found" for text in texts if text.startswith(b"secret")}

    memo = Memo(judge, len, limit=10_000)
    for _ in range(2):
        assert memo.hits({b"schema", b"secret"}) == {b"secret": "found"}
    assert sorted(judged) == [b"schema", b"secret"]

    for number in range(200):
        memo.hits({b"%0500d" % number, b"x" * 20_000 * (number % 2)})
        assert sum(map(len, memo.harmless)) <= 10_000
    assert memo.hits({b"schema", b"secret"}) == {b"secret": "found"}
