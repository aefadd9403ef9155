"""Token ids against Hugging Face's `tokenizers`, from tokenizer.json and from GGUF."""

import copy
import json
import random
import unicodedata
from functools import cache

import pytest
from packing import write_gguf
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre

QWEN2 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN35 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA = QWEN2.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2 = pre.ByteLevel(add_prefix_space=False)
FAMILIES = {
    "qwen2": [pre.Split(Regex(QWEN2), "isolated"), BYTES],
    "qwen35": [pre.Split(Regex(QWEN35), "isolated"), BYTES],
    "llama-bpe": [pre.Split(Regex(LLAMA), "isolated"), BYTES],
    "gpt-2": [GPT2],
    "smollm": [pre.Digits(individual_digits=True), GPT2],
}
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im", "<｜wide｜>"]
TAGS = ["<think>", "</think>", "<think>>"]

SAMPLES = [
    "Hello, world! It's John's; I'M sure they'Re here, we'll see. He'd've 'ſ 'K 'tis",
    "int main(void)\r\n{\r\n\tfor (i = 0; i < 1234567; i++) x[i] += 0x1F * 3.14159e-10;  \r\n}\r\n",
    "def f(x):\n    if x:\n        return {'a': [1, 2]}  # note\n\n\n    \n  \t \npass",
    "漢字とひらがな、カタカナ。中文文本，没有空格！한국어 문장 ＡＢＣ１２３ ½ Ⅷ ٣٤٥ ²",
    "Привет, мир! مَرْحَبًا שָׁלוֹם नमस्ते दुनिया क़ สวัสดีครับ Tiếng Việt Ελληνικά ᾂ",
    "😀 👩\u200d👩\u200d👧 🇳🇱 👍🏽 ❤\ufe0f 1\ufe0f\u20e3 \U000e0041 \U0010ffff \ufffd \ufeff",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u0301 \u212b \u2126 \u0344 \u0f73\u0f71 \u0b47\u0b3e \U0001d15e \uf900",
    "\u1100\u1161\u11a8 \u1100\u1161 가\u11a7 가\u11a8 각\u11a8 \u11a7\u0301 z" + "\u0301\u0316\u0334" * 40,
    "a\u00a0b \u0085 \u180e\u180e x \u2028\u2029 \u3000\u3000y \u200b \x0b\x0c \x1c\x1f \x00\x00 \x04\x7f\xad",
    "<|im_start|>user\nhi<|im_end|>\n<|endoftext|><|im_en <|i <<think>>\n</think>\u0338 </think <｜wide｜>",
    " " * 300 + "x" + "\n " * 70 + "a" * 333 + "=" * 129 + "\n" * 50 + "9" * 31 + " " * 9,
]


@cache
def corpus():
    """The samples, then their fragments in random order, then the characters of Unicode 3.2 that NFC can touch."""
    rng = random.Random(0)
    text = "".join(SAMPLES[:-1])
    fragments = [text[(at := rng.randrange(len(text))) : at + rng.randint(1, 6)] for _ in range(20000)]
    old = unicodedata.ucd_3_2_0
    touched = [c for c in map(chr, range(0x20000)) if old.combining(c) or old.decomposition(c)[:1] not in ("", "<")]
    marks = [c for c in touched if old.combining(c)]
    clusters = [c + "".join(rng.choices(marks, k=rng.randrange(3))) for c in touched]
    return "".join([*SAMPLES, *fragments, *clusters, *(unicodedata.normalize("NFD", c) for c in touched), " \n  "])


def train(steps, nfc=False, ignore_merges=False):
    """A vocabulary whose merges cross every kind of boundary, so that any wrong cut changes the ids."""
    tokenizer = Tokenizer.from_str(unsplit_vocabulary())
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.model.ignore_merges = ignore_merges
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    return json.loads(tokenizer.to_str())


@cache
def unsplit_vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = BYTES
    text = corpus()
    trainer = trainers.BpeTrainer(vocab_size=4000, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator((text[at : at + 12] for at in range(0, len(text), 7)), trainer)
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in TAGS])
    description = json.loads(tokenizer.to_str())
    del description["model"]["merges"][-500:]  # only ignore_merges reaches these tokens
    return json.dumps(description)


@cache
def family(name):
    return train(FAMILIES[name], nfc=name.startswith("qwen"), ignore_merges=name == "llama-bpe")


def as_folder(tmp_path, description):
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    return tmp_path


def gguf_keys(description, name):
    added = {token["id"]: token for token in description["added_tokens"]}
    tokens = {i: text for text, i in description["model"]["vocab"].items()}
    tokens |= {i: token["content"] for i, token in added.items()}
    types = [1 if i not in added else 3 if added[i]["special"] else 4 for i in range(len(tokens))]
    return {
        "model": "gpt2",
        "pre": name,
        "tokens": [tokens[i] for i in range(len(tokens))] + ["[PAD]"],
        "token_type": [*types, 5],
        "merges": [merge if isinstance(merge, str) else " ".join(merge) for merge in description["model"]["merges"]],
    }


def as_gguf(tmp_path, keys):
    path = tmp_path / "vocabulary.gguf"
    write_gguf(path, {f"tokenizer.ggml.{key}": value for key, value in keys.items() if value is not None}, {})
    return path


def assert_same_ids(trit, model, description, text):
    oracle = Tokenizer.from_str(json.dumps(description))
    expected = oracle.encode(text, add_special_tokens=False).ids
    ids = json.loads(trit("tokenize", model, input=text).stdout)
    at = next((i for i, (ours, theirs) in enumerate(zip(ids, expected, strict=False)) if ours != theirs), len(ids))
    window = slice(max(at - 3, 0), at + 6)
    assert ids[window] == expected[window], ascii(oracle.decode(expected[window], skip_special_tokens=False))
    assert len(ids) == len(expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_matches_from_both_formats(trit, tmp_path, name):
    description = family(name)
    assert_same_ids(trit, as_folder(tmp_path, description), description, corpus() + "[PAD]")
    assert_same_ids(trit, as_gguf(tmp_path, gguf_keys(description, name)), description, corpus() + "[PAD]")


def test_smollm2_matches_although_it_lacks_some_bytes(trit, tmp_path, smollm2):
    description = json.loads((smollm2 / "tokenizer.json").read_text())
    assert not set(pre.ByteLevel.alphabet()) <= set(description["model"]["vocab"])
    text = corpus() + "".join(f"th{chr(code)}e " for code in range(256))
    assert_same_ids(trit, smollm2, description, text)
    assert_same_ids(trit, as_gguf(tmp_path, gguf_keys(description, "smollm")), description, text)


@pytest.mark.parametrize(
    "steps",
    [
        [BYTES],
        [pre.Digits(individual_digits=False), pre.Split("e.", "isolated"), pre.Split(" ", "isolated"), BYTES],
        [pre.Split(Regex(r"\p{N}*"), "isolated"), BYTES],
        [pre.Split(Regex(r"[一-龥]+|\\s|\s+$"), "isolated", invert=True), GPT2],
    ],
    ids=["none", "literal", "empty matches", "inverted"],
)
def test_other_sequences_are_taken_as_written(trit, tmp_path, steps):
    description = train(steps)
    assert_same_ids(trit, as_folder(tmp_path, description), description, corpus()[:20000] + r"the. \s")


def test_normalized_tokens_are_sought_after_normalisation(trit, tmp_path):
    tokenizer = Tokenizer.from_str(json.dumps(family("qwen2")))
    tokenizer.add_tokens([AddedToken(text, normalized=True) for text in ("cafe\u0301!", "x<th", "in")])
    description = json.loads(tokenizer.to_str())
    text = "café! cafe\u0301! x<think> x<the int main"
    assert_same_ids(trit, as_folder(tmp_path, description), description, text)


@pytest.mark.parametrize("text", ["", " ", "\n", "\u0301", "<|im_end|>"])
def test_tiny_inputs(trit, tmp_path, text):
    assert_same_ids(trit, as_folder(tmp_path, family("qwen35")), family("qwen35"), text)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("unit", [" ", "a", "\n ", "\u0301\u0316"], ids=ascii)
def test_a_megabyte_of_one_thing_exhausts_no_limit(trit, tmp_path, name, unit):
    text = "a" + unit * (2**20 // len(unit.encode())) + "x"
    assert_same_ids(trit, as_gguf(tmp_path, gguf_keys(family(name), name)), family(name), text)


def replaced(description, path, value):
    description = node = copy.deepcopy(description)
    *parents, last = (int(step) if step.lstrip("-").isdigit() else step for step in path.split("."))
    for step in parents:
        node = node[step]
    node[last] = value
    return description


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.type", "Unigram", 'unsupported tokenizer model "Unigram"'),
        ("model.dropout", 0.1, '"dropout"'),
        ("model.vocab", [], "no vocabulary"),
        ("model.vocab.a", -1, "out of range"),
        ("model.vocab.a", 2**31, "out of range"),
        ("model.vocab.a", 0, "the same id"),
        ("model.merges.0", "ab", "not a pair"),
        ("model.merges.0", ["a"], "not a pair"),
        ("model.merges.0", ["a", "nonesuch"], 'merge "a nonesuch" needs a token'),
        ("added_tokens.-1.id", 0, "the same id"),
        ("added_tokens.-1.content", None, "no text"),
        ("added_tokens.-1.content", "x" * 2000, "longer than 1024 bytes"),
        ("added_tokens.-1.lstrip", True, '"lstrip"'),
        ("normalizer.type", "NFKC", 'unsupported normalizer "NFKC"'),
        ("pre_tokenizer", None, "no ByteLevel step"),
        ("pre_tokenizer.type", "Metaspace", 'unsupported pre-tokenizer "Metaspace"'),
        ("pre_tokenizer.pretokenizers.0.behavior", "Removed", '"Removed"'),
        ("pre_tokenizer.pretokenizers.0.pattern", {}, "no pattern"),
        ("pre_tokenizer.pretokenizers.0.pattern.Regex", "(", "does not compile"),
        ("pre_tokenizer.pretokenizers.0.pattern.Regex", r"(a|aa)+\d", "fails on this text"),
        ("pre_tokenizer.pretokenizers.1.add_prefix_space", True, '"add_prefix_space"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_tokenizer_json_is_refused(trit, tmp_path, path, value, message):
    folder = as_folder(tmp_path, replaced(family("qwen2"), path, value))
    assert message in trit.refuses("tokenize", folder, input="a" * 99)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", '{"model": ', "not valid JSON"),
        ("tokenizer_config.json", '{"eos_token": "<nonesuch>"}', 'eos_token "<nonesuch>" is not in'),
        ("generation_config.json", '{"eos_token_id": [1, 99999]}', "eos_token_id is 99999"),
    ],
)
def test_a_bad_file_in_the_folder_is_named(trit, tmp_path, name, content, message):
    (as_folder(tmp_path, family("qwen2")) / name).write_text(content)
    line = trit.refuses("tokenize", tmp_path)
    assert name in line and message in line


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("model", "llama", 'unsupported tokenizer "llama"'),
        ("model", None, "no tokenizer"),
        ("pre", "tekken", 'unsupported pre-tokenizer "tekken"'),
        ("pre", None, "tokenizer.ggml.pre is missing"),
        ("tokens", [1, 2], "no list of tokens"),
        ("tokens", ["a", "b"], "needs a token"),
        ("token_type", [1, 1], "token 2 has no valid type"),
        ("token_type", [77], "token 0 has no valid type"),
        ("merges", None, "no list of merges"),
        ("merges", [""], "not a pair"),
        ("merges", ["a "], "needs a token"),
        ("eos_token_id", 99999, "eos_token_id is 99999"),
    ],
)
def test_a_bad_gguf_vocabulary_is_refused(trit, tmp_path, key, value, message):
    path = as_gguf(tmp_path, gguf_keys(family("qwen2"), "qwen2") | {key: value})
    line = trit.refuses("tokenize", path)
    assert path.name in line and message in line


def test_random_damage_never_crashes(trit, tmp_path):
    keys = {"model": "gpt2", "pre": "qwen2", "tokens": ["a", "Ġ", "Ġa", "Ã", "©", "Ã©", "<é>", "<b>"]}
    path = as_gguf(tmp_path, keys | {"token_type": [1] * 6 + [3, 4], "merges": ["Ġ a", "Ã ©"], "eos_token_id": 6})
    sound, rng = path.read_bytes(), random.Random(0)
    statuses = set()
    for _ in range(100):
        data = bytearray(sound)
        data[rng.randrange(sound.index(b"tokens"), len(data))] = rng.choice([0, 1, 3, 32, 0xA9, 0xC3, 0xFF])
        path.write_bytes(data)
        statuses.add(trit("tokenize", path, input="a é<é><b>", status=None).returncode)
    assert statuses == {0, 1}
