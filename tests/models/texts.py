"""Sentences, as the inputs of the models that take text."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from runtimes import tokenizer

SENTENCES = """The ferry leaves at seven, unless the fog is too thick.
Please send me the invoice for March.
A kettle boils sooner on a mountain than by the sea.
Who wrote the second movement?
She sold the orchard and moved to a flat above a bakery in Porto.
Interest rates rose by a quarter of a point on Thursday.
My phone will not charge with this cable.
Fold the egg whites into the batter, and bake for 25 minutes.
The committee could not agree, so the vote was put off until after the summer.
No parking.
Owls can turn their heads much further than we can.
How do I reset my password if I no longer have that email address?
The striker missed twice before scoring in the last minute of extra time.
Take one tablet every eight hours, with food.
It rained for eleven days, and the river took the lower bridge.
This hotel was clean, but the walls were paper thin.
Copper conducts heat better than steel does.
Turn left at the church, and follow the canal for two miles.
The defendant said that he had never seen the letter.
I would like a table for four at half past eight.
Glaciers carved these valleys long before anyone farmed them.
Is there a cheaper flight on Sunday?
The update fixes a crash that occurred when the disk was full.
He practised scales every morning until the neighbours complained.
Sales in Asia made up for a weak year at home.
A prime number has exactly two divisors.
The museum is closed on Mondays and public holidays.
Thanks, that worked!
Bees tell one another where flowers are by dancing.
After the war, the factory made bicycles instead of rifles.
Could you water the plants while we are away?
The novel begins with a funeral and ends with a wedding.
Tighten the bolts in a cross pattern to 40 newton metres.
Nobody expected the old bakery to reopen.
Students may bring one page of notes to the exam.
What is the tallest tree in Europe?
The train was so full that we stood all the way to Leeds.
Salt lowers the temperature at which water freezes.
They adopted a grey cat with three legs.
Your parcel has been left with a neighbour at number 12.""".splitlines()


def minilm_inputs(sentences):
    words = tokenizer("Xenova/all-MiniLM-L6-v2")
    words.enable_padding()
    batch = words.encode_batch(sentences)
    tokens, mask = np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch])
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}


def minilm_program(model, folder):
    """Eight steps of four sentences. The last eight sentences are left out."""
    arrays = minilm_inputs(SENTENCES[:32])
    np.savez(folder / "sentences.npz", **arrays)
    root = {"model": str(model), "inputs": {name: {"file": "sentences.npz", "batch": 4} for name in arrays}}
    (folder / "minilm.json").write_text(json.dumps({"steps": 8, "roots": [root]}))
    return folder / "minilm.json"


def t5_inputs(text):
    return {"tokens": np.array([tokenizer("google/flan-t5-small").encode(text).ids])}


PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001


def published_json(repository, file):
    return json.loads(Path(hf_hub_download(repository, file)).read_text())


def piper_inputs():
    settings = published_json(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    )
    ids = [id for each in f"^{PHONEMES}$" for id in (*settings["phoneme_id_map"][each], 0)]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.float32([0.667, 1, 0.8]),
    }


def kokoro_inputs():
    """About three and a half seconds of speech, in a made-up voice."""
    ids = published_json("onnx-community/Kokoro-82M-v1.0-ONNX", "tokenizer.json")["model"]["vocab"]
    style = 0.03 * np.random.default_rng(0).standard_normal((1, 256))
    return {
        "input_ids": np.array([[0, *(ids[each] for each in PHONEMES), 0]]),
        "style": style.astype("f"),
        "speed": np.float32([1]),
    }
