"""Text in and out, with models whose every next token is scripted."""

import pytest

from companion import llama
from companion.cli import main
from companion.commands.generate import generate
from tests.llama.folders import CONFIG, ID, scripted, write

TURN = "{{ bos_token }}{% for m in messages %}\n{{ m.content }}{% endfor %}\n"
TEMPLATE = TURN + "  {% if add_generation_prompt %}\nx{% endif %}"
SETTINGS = {"bos_token": {"content": "<s>"}, "chat_template": TEMPLATE}


def spelled(text):
    return [f"<0x{byte:02X}>" for byte in text.encode()]


def test_text_that_is_cut_inside_a_character_keeps_its_whole_ones(tmp_path):
    script = spelled("雪")[-1], *spelled("水火"), "</s>"  # in which no byte comes twice
    model = llama.load(write(tmp_path, scripted(*script)))
    for count in range(8):
        want = "水火"[: count // 3] + "\ufffd" * (count % 3 if count < 6 else 0)
        assert llama.generate(model, "a雪", count) == want


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["▁z", "▁", "b"], " z b"),
        (["<turn>", "▁z"], " z"),
        ([*spelled("é"), "<0xFF>", "b", *spelled("水")], "é\ufffdb水"),
    ],
)
def test_spaces_are_kept_and_a_stray_byte_spoils_nothing_else(tmp_path, pieces, text):
    model = llama.load(write(tmp_path, scripted("a", *pieces, "</s>")))
    assert llama.generate(model, "a", 9) == text


@pytest.mark.parametrize(
    ("in_config", "in_generation_config", "text"),
    [
        ([ID["</s>"], ID["y"]], None, "bc"),
        (ID["</s>"], {"eos_token_id": [ID["</s>"], ID["y"]]}, "bc"),
        (ID["c"], {"eos_token_id": ID["y"]}, "bc"),
        (ID["c"], {"do_sample": False}, "b"),
        (None, None, "bcyxb"),
    ],
)
def test_the_stop_tokens(tmp_path, in_config, in_generation_config, text):
    files = {
        "config.json": CONFIG | {"eos_token_id": in_config},
        "generation_config.json": in_generation_config,
    }
    assert llama.generate(llama.load(write(tmp_path, scripted(*"abcyxb") | files)), "a", 5) == text


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": SETTINGS},
        {
            "tokenizer_config.json": SETTINGS | {"chat_template": "b"},
            "chat_template.jinja": TEMPLATE,
        },
        {
            "tokenizer_config.json": {"chat_template": [{"name": "default", "template": TEMPLATE}]},
            "special_tokens_map.json": {"bos_token": "<s>"},
        },
    ],
)  # fmt: skip
def test_a_question_goes_through_the_template(tmp_path, files):
    model = llama.load(write(tmp_path, scripted("x", "▁z", "y", "</s>") | files))
    assert model.encode_question("ab") == [ID[piece] for piece in ("<s>", "a", "b", "x")]
    assert (llama.chat(model, "ab"), llama.chat(model, "ab", max_tokens=1)) == ("zy", "z")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (None, "no chat template"),
        ('{"chat_templ', "cannot be used: Unterminated string"),
        ({"chat_template": "{% for"}, "chat template cannot be used"),
        ({"chat_template": "{{ raise_exception('needs a system turn') }}"}, "needs a system turn"),
        ({"chat_template": "{{ messages.__class__.__name__ }}"}, "unsafe"),
    ],
)
def test_a_missing_or_bad_template_stops_only_questions(tmp_path, settings, cause):
    files = scripted("a", "b", "</s>") | {"tokenizer_config.json": settings}
    model = llama.load(write(tmp_path, files))
    assert llama.generate(model, "a") == "b"
    with pytest.raises(ValueError, match=cause):
        llama.chat(model, "a")


def test_the_command_prints_the_text_alone_and_explains_a_blank(tmp_path, capsys):
    files = scripted("x", "y", "a", "</s>") | {"tokenizer_config.json": SETTINGS}
    folder = str(write(tmp_path, files))
    assert main(["generate", "x", "--model", folder]) == 0
    assert capsys.readouterr() == ("ya\n", "")
    assert main(["generate", "a", "--model", folder]) == 0
    assert "added no text" in capsys.readouterr().err
    assert generate("a", folder, 9, "cpu", chat=True) == 0
    assert capsys.readouterr() == ("ya\n", "")
    assert main(["generate", "Hello", "--max-tokens", "5"]) == 0
    printed = capsys.readouterr()
    assert len(printed.out) == 6 and "random weights" in printed.err
