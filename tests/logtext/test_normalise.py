import pytest

from craterlog_logtext.normalise import normalise, template


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("deps/keel-0f1e2d3c4b5a6978", "deps/keel-<HASH>"),
        ("deps/keel-0123456789012345", "deps/keel-<HASH>"),
        ("builds/worker-12-tc2/source", "builds/<WORKER>/source"),
        ("finished in 0.31s, then 1m 02s", "finished in <DURATION>, then <DURATION>"),
        ("thread 'a' (61) panicked", "thread 'a' (<THREAD>) panicked"),
        ("0x7f83223340ee - write::hce69c5f0f50f3869", "<ADDRESS> - write::<HASH>"),
        ("deps/rustcqdc4fa/symbols.o /tmp/.tmpAb12Cd", "deps/<TEMP>/symbols.o /tmp/.<TEMP>"),
        ('"+1.95.0" toolchains/beta-x86_64/bin', '"+<TOOLCHAIN>" toolchains/<TOOLCHAIN>/bin'),
        ("at 2026-03-01T12:00:00Z on 127.0.0.1:40123", "at <TIME> on 127.0.0.1:<PORT>"),
    ],
)
def test_volatile_tokens_are_replaced(text, normal):
    assert normalise(text) == normal


def test_what_tells_failures_apart_stays():
    text = "error[E0308]: kit v1.2.3 at src/lib.rs:4:5 wants 1152921504606846976 bytes\n\n"
    assert normalise(text) == text


def test_a_template_keeps_only_the_words():
    message = 'couldn\'t read `a` from /etc/kit/a.toml: got 3 of "b"'
    assert template(message) == "couldn't read `_` from _: got _ of `_`"
