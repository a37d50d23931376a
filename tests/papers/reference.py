"""The papers' equations in float64 NumPy, for one image and one token at a time.

`w` maps a weight's name in a run directory to its array. Each paper is a generator that gives the
logits and the attention for each input token.
"""

import numpy as np
from scipy.special import expit as sigmoid
from scipy.special import log_softmax, softmax

from tfcaption.text import START

EMBEDDINGS = "token_embedding/embeddings"


def apply_linear(w, name, x):
    return x @ w[f"{name}/kernel"] + w.get(f"{name}/bias", 0)


def apply_projection(w, name, x):
    def normalize(x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)

    return normalize(apply_linear(w, f"{name}/linear", normalize(x)))


def compute_annotations(w, regions):
    return np.maximum(apply_projection(w, "projection", regions), 0)


def compute_initial_state(w, mean):
    return [np.tanh(apply_linear(w, name, mean)) for name in ("initial_hidden", "initial_cell")]


def step_lstm(w, x, h, c, matrix=None):
    """Shi eqs. 1–5 on the whole input `x`, with Zhao et al.'s eqs. 12–13 for a fifth gate."""
    if matrix is None:
        matrix = np.vstack([w["cell/input_projection/kernel"], w["cell/recurrent/kernel"]])
    gates = np.concatenate([x, h]) @ matrix + w["cell/input_projection/bias"]
    i, f, g, o, *extra_gates = gates.reshape(-1, len(h))
    c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c, sigmoid(extra_gates[0]) * np.tanh(c) if extra_gates else None


def compute_attention_scores(w, name, a, h):
    hidden = apply_linear(w, f"{name}/key", a) + apply_linear(w, f"{name}/query", h)
    return np.tanh(hidden) @ w[f"{name}/energy"]


def compute_logits(w, x):
    return x @ w["output_projection/kernel"] + w["output_bias"]


def compute_channel_gates(kernel, regions):
    return sigmoid(np.correlate(regions.mean(0), kernel, "same"))


def apply_semantic_attention(w, name, x, a):
    weights = softmax(x @ w[f"{name}/keys/kernel"].T @ a.T / np.sqrt(len(x)))
    return x + np.diag(w[f"{name}/importance"]) @ (weights @ a), weights


def apply_sentinel(w, name, values, h, s):
    """Zhao et al. eqs. 9–11 and 14–16."""
    z = compute_attention_scores(w, f"{name}/attention", values, h)
    c = softmax(z) @ values
    if s is None:
        return c, softmax(z), 0
    hidden = apply_linear(w, f"{name}/key", s) + apply_linear(w, f"{name}/attention/query", h)
    beta = softmax([*z, w[f"{name}/attention/energy"] @ np.tanh(hidden)])[-1]
    return beta * s + (1 - beta) * c, softmax(z), beta


def compute_coverage_penalty(alpha):
    return np.sum((1 - alpha.sum(0)) ** 2)


def compute_semantic_penalty(alpha, p=2, q=0.5):
    return np.sum(alpha.sum(0) ** p) ** (1 / p) + np.sum(np.sum(alpha**q, 1) ** (1 / q))


def run_nic(w, image, input_ids):
    zeros = np.zeros(len(w["output_projection/kernel"]))
    h, c, _ = step_lstm(w, apply_projection(w, "image_projection", image["pooled"]), zeros, zeros)
    for token_id in input_ids:
        h, c, _ = step_lstm(w, w[EMBEDDINGS][token_id], h, c)
        yield compute_logits(w, h), {}


def run_capdec(w, image, input_ids):
    x = apply_linear(w, "vector_projection", image["pooled"])
    v = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    names = ("cell/input_projection", "gate_projection", "cell/recurrent")
    matrix, h, c = np.vstack([w[f"{name}/kernel"] for name in names]), 0 * v, 0 * v
    for token_id in input_ids:
        h, c, _ = step_lstm(w, np.concatenate([w[EMBEDDINGS][token_id], v]), h, c, matrix)
        y = apply_linear(w, "output_projection", h) + apply_linear(w, "skip_projection", v)
        yield 2 * w[EMBEDDINGS] @ y / np.sqrt(len(y)) + w["output_bias"], {}


def run_show_attend_tell(w, a, start, input_ids, compute_context):
    h, c = compute_initial_state(w, start)
    for t, token_id in enumerate(input_ids):
        alpha = softmax(compute_attention_scores(w, "attention", a, h))
        z = compute_context(t, alpha, h)
        h, c, _ = step_lstm(w, np.concatenate([w[EMBEDDINGS][token_id], z]), h, c)
        l_h, l_z = np.split(w["deep_output/kernel"], [len(h)])
        deep = w[EMBEDDINGS][token_id] + h @ l_h + z @ l_z + w["deep_output/bias"]
        yield compute_logits(w, deep), {"attention": alpha}


def compute_gated_context(w, a, alpha, h):
    return sigmoid(apply_linear(w, "gate", h)) * (alpha @ a)


def run_soft(w, image, input_ids):
    a = compute_annotations(w, image["regions"])
    return run_show_attend_tell(
        w, a, a.mean(0), input_ids, lambda t, alpha, h: compute_gated_context(w, a, alpha, h)
    )


def run_hard(w, image, input_ids, region_indices=None, decode_with="argmax"):
    """`region_indices` is the sample s. Without one, it decodes."""
    a = compute_annotations(w, image["regions"])

    def compute_context(t, alpha, h):
        if region_indices is not None:
            return a[region_indices[t]]
        return a[alpha.argmax()] if decode_with == "argmax" else alpha @ a

    return run_show_attend_tell(w, a, a.mean(0), input_ids, compute_context)


def run_eca(w, image, input_ids, eca=True):
    regions = image["regions"]
    if eca:
        regions = regions * compute_channel_gates(w["channel_attention/kernel"], regions)
    return run_soft(w, {"regions": regions}, input_ids)


def run_best(w, image, input_ids):
    a, v = (
        compute_annotations(w, image["regions"]),
        np.maximum(apply_projection(w, "pooled_projection", image["pooled"]), 0),
    )
    return run_show_attend_tell(
        w, a, v, input_ids, lambda t, alpha, h: compute_gated_context(w, a, alpha, h) + v / 2
    )


def run_semantic(w, image, input_ids, input_attention=True, output_attention=True):
    table, matrix = w[EMBEDDINGS], w["cell/recurrent/kernel"]
    attributes, zeros = table[image["attributes"]], np.zeros(len(w["embedding_projection/kernel"]))
    output_values = np.tanh(attributes) @ w.get("value_projection/kernel", np.eye(table.shape[1]))
    h, c, _ = step_lstm(
        w, apply_projection(w, "image_projection", image["pooled"]), zeros, zeros, matrix
    )
    for token_id in input_ids:
        x, weights = table[token_id], []
        if input_attention:
            x, alpha = apply_semantic_attention(w, "input_attention_layer", x, attributes)
            weights.append(alpha)
        h, c, _ = step_lstm(w, x, h, c, matrix)
        output = h
        if output_attention:
            output, beta = apply_semantic_attention(w, "output_attention_layer", h, output_values)
            weights.append(beta)
        names = ("attention", "input_attention")
        logits = table @ apply_linear(w, "embedding_projection", output) + w["output_bias"]
        yield logits, dict(zip(names, reversed(weights), strict=False))


def run_adaptive(w, image, input_ids, regions="boxes", **_):
    f = compute_annotations(w, image["regions"])
    values = apply_linear(w, "value_projection", f) if "value_projection/kernel" in w else f
    h, m = compute_initial_state(w, f.mean(0))
    for token_id in input_ids:
        v = (
            f.mean(0)
            if regions == "grid"
            else softmax(compute_attention_scores(w, "attention", f, h)) @ f
        )
        h, m, s = step_lstm(w, np.concatenate([w[EMBEDDINGS][token_id], v]), h, m)
        context, alpha, beta = apply_sentinel(w, "adaptive_attention", values, h, s)
        attention = {"attention": alpha} | ({} if s is None else {"sentinel": beta})
        yield compute_logits(w, context + h), attention


def run_keyword(w, image, input_ids):
    """With [I, T] concatenated explicitly, as are the matrices that multiply it."""
    regions = compute_annotations(w, image["regions"])
    joined = np.hstack([regions, np.tile(image["condition"], (len(regions), 1))])
    key = np.vstack([w["attention/key/kernel"], w["keyword_key/kernel"]])
    for_i, for_h = np.split(w["cell/recurrent/kernel"], [regions.shape[1]])
    matrix = np.vstack([w["cell/input_projection/kernel"], for_i, w["keyword_gates/kernel"], for_h])
    h, c = compute_initial_state(w, regions.mean(0))
    for token_id in input_ids:
        alpha = softmax(
            compute_attention_scores(w | {"attention/key/kernel": key}, "attention", joined, h)
        )
        h, c, _ = step_lstm(
            w, np.concatenate([w[EMBEDDINGS][token_id], alpha @ joined]), h, c, matrix
        )
        yield compute_logits(w, h), {"attention": alpha}


PAPERS = {
    f.__name__.removeprefix("run_"): f
    for f in (
        run_nic,
        run_capdec,
        run_soft,
        run_hard,
        run_eca,
        run_best,
        run_semantic,
        run_adaptive,
        run_keyword,
    )
}


def run_paper(paper, w, image, caption, coverage=0, regulariser=0, **options):
    """Return one caption's log-probabilities, attention, log-likelihood and penalty."""
    logits, steps = zip(*PAPERS[paper](w, image, [START, *caption[:-1]], **options), strict=True)
    log_probs = log_softmax(logits, -1)
    attention = {name: np.array([step[name] for step in steps]) for name in steps[0]}
    penalty = coverage * compute_coverage_penalty(attention["attention"]) if coverage else 0
    if regulariser:
        penalty += regulariser * sum(map(compute_semantic_penalty, attention.values()))
    return log_probs, attention, log_probs[np.arange(len(caption)), caption].sum(), penalty


def compute_slopes(function, w, generator):
    """Yield for each weight a random direction and `function`'s central difference along it."""
    for name, value in w.items():
        direction = generator.normal(size=value.shape)
        up, down = (function(w | {name: value + step * direction}) for step in (1e-6, -1e-6))
        yield name, direction, (up - down) / 2e-6
