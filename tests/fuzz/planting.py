"""Random graphs full of healthy look-alikes, with one fault planted in each, or none.

Every stage takes a float32[4, 4] whose elements lie in [0.5, 2] and gives another, so that the only fault is
the planted one; and each passes any NaN or infinity, or any change, on to its result.
"""

import numpy as np
from graphs import f32, parse

BODY = "b (int64 i#, bool c#, float[4, 4] a#) => (bool d#, float[4, 4] t#)"

# Each makes OUT from IN. `#` keeps its names apart from other stages'.
PLAIN = [
    "OUT = Transpose(IN)",
    "p# = MatMul(IN, quarter) OUT = Identity(p#)",
    "s# = Add(IN, IN) OUT = Mul(s#, half)",
    "OUT = Sqrt(IN)",
    f"OUT = Loop(five, yes, IN) <body = {BODY} {{ d# = Identity(c#) t# = Transpose(a#) }}>",
    "OUT = Scan<num_scan_inputs=1, body = b (float[4] r#) => (float[4] n#) { n# = Sqrt(r#) }>(IN)",
    "l# = SplitToSequence(IN) OUT = ConcatFromSequence<axis=0>(l#)",
    "OUT = If(yes) <then_branch = a () => (float[4, 4] t#) { t# = Abs(IN) },"
    " else_branch = b () => (float[4, 4] e#) { e# = Neg(IN) }>",
    'OUT = Einsum<equation="ij->ji">(IN)',
]

# Each makes zeros called z# from the input, by way of something that is not finite.
LOOK_ALIKES = [
    "s# = Add(x, causal) p# = Softmax(s#) z# = Mul(p#, zero)",
    "s# = Add(x, padding) p# = Softmax(s#) n# = IsNaN(p#) w# = Where(n#, zero, p#) z# = Mul(w#, zero)",
    "m# = Add(lowest, lowest) s# = Add(x, m#) p# = Softmax(s#) z# = Mul(p#, zero)",
    "n# = Neg(x) l# = Log(n#) g# = Greater(n#, zero) z# = Where(g#, l#, zero)",
    "h# = Mul(x, thousand) e# = Exp(h#) z# = Reciprocal(e#)",
    "l# = Log(signs) g# = Greater(l#, thousand) k# = Gather(g#, first) z# = Cast<to=1>(k#)",
    "l# = Log(signs) k# = ArgMax<axis=1>(l#) j# = Gather(k#, first) c# = Cast<to=1>(j#) z# = Mul(c#, zero)",
]

# The origin is the node PLANTED, or the parameter that is named.
FAULTS = [
    ("n# = Mul(IN, signs) planted = Sqrt(n#) OUT = Add(planted, zero)", "PLANTED"),
    ("n# = Mul(IN, holes) planted = Div(IN, n#) OUT = Add(planted, zero)", "PLANTED"),
    ("n# = Add(IN, spike) planted = Exp(n#) OUT = Add(planted, zero)", "PLANTED"),
    ("s# = Add(IN, padding) planted = Softmax(s#) OUT = Add(planted, IN)", "PLANTED"),
    (
        "h# = Mul(IN, huge) planted = Mul(h#, h#) r# = Sqrt(planted) q# = Div(h#, r#) OUT = Add(q#, half)",
        "PLANTED",
    ),
    (
        "n# = Mul(IN, signs) planted = Log(n#) g# = Less(planted, thousand) OUT = Where(g#, IN, half)",
        "PLANTED",
    ),
    ("OUT = Mul(IN, stray)", "stray"),
    ("OUT = Add(IN, poisoned)", "poisoned"),
]


def but_one(usual, odd):
    array = np.full((4, 4), usual, "f")
    array[2, 1] = odd
    return array


def plant(seed):
    """A model, and the origins of its faults."""
    random = np.random.default_rng(seed)
    stages = [PLAIN[i] for i in random.integers(len(PLAIN), size=random.integers(2, 7))]
    stages += [f"{LOOK_ALIKES[i]} OUT = Add(IN, z#)" for i in random.integers(len(LOOK_ALIKES), size=3)]
    origins = []
    if seed % 9 < len(FAULTS):
        fault, origin = FAULTS[seed % 9]
        stages.append(fault)
        origins.append(origin)
    random.shuffle(stages)
    nodes = "\n".join(
        stage.replace("IN", f"v{i}").replace("OUT", f"v{i + 1}").replace("#", str(i))
        for i, stage in enumerate(stages)
    )
    padding = np.zeros((4, 4), "f")
    padding[3] = -np.inf
    stray = random.uniform(0.9, 1.1, (4, 4)).astype("f")
    stray[1, 2] = np.inf
    model = parse(
        f"g () => (float[4, 4] v{len(stages)}) {{ v0 = Identity(x) {nodes} }}",
        x=random.uniform(0.8, 2, (4, 4)).astype("f"),
        quarter=np.full((4, 4), 0.25, "f"),
        causal=np.triu(np.full((4, 4), -np.inf, "f"), 1),
        lowest=np.triu(np.full((4, 4), np.finfo("f").min), 1),
        padding=padding,
        stray=stray,
        signs=but_one(1, -1),
        holes=but_one(1, 0),
        spike=but_one(0, 100),
        poisoned=but_one(0, np.nan),
        **{
            name: f32(value)
            for name, value in {"zero": 0, "half": 0.5, "thousand": 1000, "huge": 1e25}.items()
        },
        five=5,
        first=0,
        yes=True,
    )
    return model, origins
