"""Write SAM 2 (Ravi et al. 2024) as ONNX graphs with no weights: an encoder for each size, and one decoder.

Each initializer has the name and shape that it has in the published model.safetensors, from which it is
filled. onnxruntime works out whatever depends on the weights alone when it loads a graph.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import click
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from lsm_seg.sam2.weights import GRAPHS

WIDTH, HEADS = 256, 8  # of the decoder
CONTRIBUTED = ("BiasGelu", "MultiHeadAttention")


class Hiera(NamedTuple):
    """The first stage's channels and heads, which double with each; and each stage's blocks and window."""

    channels: int
    heads: int
    blocks: tuple[int, ...]
    windows: tuple[int, ...]
    global_blocks: tuple[int, ...]
    background: int = 7  # the side of its learned positions


SIZES = (
    Hiera(96, 1, (1, 2, 7, 2), (8, 4, 14, 7), (5, 7, 9)),
    Hiera(96, 1, (1, 2, 11, 2), (8, 4, 14, 7), (7, 10, 13)),
    Hiera(112, 2, (2, 3, 16, 3), (8, 4, 14, 7), (12, 16, 20), 14),
    Hiera(144, 2, (2, 6, 36, 4), (8, 4, 16, 8), (23, 33, 43)),
)


class Graph:
    """`graph.Add(x, 1.0)` adds a node and names its output. Numbers and lists become constants."""

    def __init__(self):
        self.nodes, self.tensors, self.constants = [], {}, {}

    def __getattr__(self, operator):
        def node(*inputs, **attributes):
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            domain, output = "com.microsoft" if operator in CONTRIBUTED else None, f"v{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
            return output

        return node

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = self.constants.setdefault(repr(array.tolist()), f"c{len(self.constants)}")
        self.tensors[name] = numpy_helper.from_array(array, name)
        return name

    def weight(self, name, *shape):
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="missing from the weights")
        self.tensors[name] = tensor
        return name

    def affine(self, name, inputs, outputs, *kernel):
        """A layer's (inputs, outputs) matrix and its bias. A 1 × 1 convolution is one too."""
        matrix = self.Reshape(self.weight(f"{name}.weight", outputs, inputs, *kernel), [outputs, inputs])
        return self.Transpose(matrix), self.weight(f"{name}.bias", outputs)

    def apply(self, x, matrix, bias, activation="Add"):
        return getattr(self, activation)(self.MatMul(x, matrix), bias)

    def linear(self, x, name, *shape):
        return self.apply(x, *self.affine(name, *shape))

    def norm(self, x, name, channels, epsilon):
        scale, bias = (self.weight(f"{name}.{part}", channels) for part in ("weight", "bias"))
        return self.LayerNormalization(x, scale, bias, epsilon=epsilon)

    def shaped(self, x, *sizes):
        """Each size is a number, or a graph's vector of sizes."""
        return self.Reshape(x, self.Concat(*(s if isinstance(s, str) else [s] for s in sizes), axis=0))

    def sides(self, x):
        return self.Shape(x, end=1), self.Shape(x, start=1, end=2)

    def cells(self, x, side):
        """(H, W, C) as (H / side, W / side, side, side, C)."""
        down, across = (self.Div(each, side) for each in self.sides(x))
        return self.Transpose(self.shaped(x, down, side, across, side, -1), perm=[0, 2, 1, 3, 4])

    def model(self, inputs, outputs, kind):
        self.nodes += [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        graph = helper.make_graph(
            self.nodes,
            "sam2",
            [helper.make_tensor_value_info(name, *each) for name, each in inputs.items()],
            [helper.make_tensor_value_info(name, kind, None) for name in outputs],
            list(self.tensors.values()),
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def encoder(size):
    """`picture` is (1, 3, H, W), in multiples of 32. The maps are float16 (H / stride, W / stride, C)."""
    g, name, channels = Graph(), "vision_encoder.backbone", size.channels
    kernel = g.weight(f"{name}.patch_embed.projection.weight", channels, 3, 7, 7)
    bias = g.weight(f"{name}.patch_embed.projection.bias", channels)
    x = g.Conv("picture", kernel, bias, strides=[4, 4], pads=[3] * 4)
    x = g.Transpose(g.Squeeze(x, [0]), perm=[1, 2, 0])
    x, stages = g.Add(x, _learned_positions(g, name, size, *g.sides(x))), []
    for stage, (stop, count) in enumerate(zip(accumulate(size.blocks), size.blocks, strict=True)):
        for index in range(stop - count, stop):
            pools = stage > 0 and index == stop - count
            window = None if index in size.global_blocks else size.windows[stage - pools]
            x = _block(g, x, f"{name}.blocks.{index}", channels << stage, size.heads << stage, window, pools)
        stages.append(x)

    def lateral(stage):
        return g.affine(f"vision_encoder.neck.convs.{3 - stage}", channels << stage, WIDTH, 1, 1)

    maps = {}
    for stage, output in enumerate(("fine", "middle")):  # Two linear maps in a row are one.
        (first, bias), second = (
            lateral(stage),
            g.affine(f"mask_decoder.conv_s{stage}", WIDTH, 32 << stage, 1, 1),
        )
        maps[output] = g.apply(stages[stage], g.MatMul(first, second[0]), g.apply(bias, *second))
    top = g.Resize(g.apply(stages[3], *lateral(3)), "", [2.0, 2.0, 1.0])
    no_memory = g.weight("no_memory_embedding", 1, 1, WIDTH)
    maps["coarse"] = g.Add(g.Add(g.apply(stages[2], *lateral(2)), top), no_memory)
    outputs = {name: g.Cast(each, to=TensorProto.FLOAT16) for name, each in maps.items()}
    return g.model({"picture": (TensorProto.FLOAT, [1, 3, "H", "W"])}, outputs, TensorProto.FLOAT16)


def _learned_positions(g, name, size, height, width):
    side, channels = size.background, size.channels

    def stretch(length):
        """Bicubic interpolation as a matrix, which is far quicker than resizing every channel."""
        return g.Resize(np.eye(side), "", "", g.Concat(length, [side], axis=0), mode="cubic")

    background, window = (
        g.Transpose(g.Squeeze(g.weight(f"{name}.{part}", 1, channels, each, each), [0]), perm=[1, 2, 0])
        for part, each in (("pos_embed", side), ("pos_embed_window", 8))
    )
    stretched = g.MatMul(stretch(height), g.Reshape(g.MatMul(stretch(width), background), [side, -1]))
    tiled = g.Tile(window, g.Concat(g.Div(height, 8), g.Div(width, 8), [1], axis=0))
    return g.Add(g.shaped(stretched, height, width, channels), tiled)


def _block(g, x, name, channels, heads, window, pools):
    """Attention in windows, or over all. A block that `pools` halves the sides and doubles the channels."""
    inputs, epsilon = channels >> pools, 1e-6
    tokens = g.norm(x, f"{name}.layer_norm1", inputs, epsilon)
    if pools:
        x = _pooled(g, g.linear(tokens, f"{name}.proj", inputs, channels), g.sides(x)[1], channels)
        x = g.Reshape(x, g.Concat(g.Div(g.Shape(tokens, end=2), 2), [channels], axis=0))
    if window:
        lacking = g.Mod(g.Neg(g.Shape(tokens, end=2)), window)
        windows = g.cells(g.Pad(tokens, g.Concat([0, 0, 0], lacking, [0], axis=0)), window)
        tokens = g.Reshape(windows, [-1, window**2, inputs])
    else:
        tokens = g.Reshape(tokens, [1, -1, inputs])
    matrix, bias = g.affine(f"{name}.attn.qkv", inputs, 3 * channels)
    query, key, value = (
        g.MatMul(tokens, g.Slice(matrix, [at], [at + channels], [1]))
        for at in range(0, 3 * channels, channels)
    )
    if pools:
        query = g.Reshape(_pooled(g, query, window, channels), [-1, window**2 // 4, channels])
    found = g.MultiHeadAttention(query, key, value, bias, num_heads=heads)
    if window:
        side, (down, across) = window >> pools, g.sides(windows)
        found = g.Transpose(g.shaped(found, down, across, side, side, channels), perm=[0, 2, 1, 3, 4])
        found = g.Slice(g.shaped(found, g.Mul(down, side), -1, channels), [0, 0], g.Shape(x, end=2))
    x = g.Add(x, g.linear(g.Reshape(found, g.Shape(x)), f"{name}.attn.proj", channels, channels))
    hidden = g.norm(x, f"{name}.layer_norm2", channels, epsilon)
    hidden = g.apply(hidden, *g.affine(f"{name}.mlp.proj_in", channels, 4 * channels), "BiasGelu")
    return g.Add(x, g.linear(hidden, f"{name}.mlp.proj_out", 4 * channels, channels))


def _pooled(g, x, width, channels):
    """The maxima of 2 × 2 tokens, whose rows are `width` long."""
    for rest in (g.Mul(width if isinstance(width, str) else [width], channels), channels):
        pairs = g.shaped(x, -1, 2, rest)
        x = g.Max(g.Gather(pairs, 0, axis=1), g.Gather(pairs, 1, axis=1))
    return x


def decoder():
    """Four masks and their expected IoUs for each prompt. There is one `mask` for each, or one for all."""
    g, name = Graph(), "mask_decoder"
    fine, middle, coarse = (g.Cast(each, to=TensorProto.FLOAT) for each in ("fine", "middle", "coarse"))
    height, width = g.sides(coarse)
    image = g.Reshape(g.Add(coarse, _mask_embedding(g)), [0, -1, WIDTH])
    places = g.Reshape(_fourier(g, _cell_middles(g, height, width)), [-1, WIDTH])
    tokens = start = _prompt_tokens(g)
    for index in range(2):
        layer = f"{name}.transformer.layers.{index}"
        placed = g.Add(image, places)

        def normed(x, number, layer=layer):
            return g.norm(x, f"{layer}.layer_norm{number}", WIDTH, 1e-5)

        asking = g.Add(tokens, start) if index else tokens
        parts = zip((asking, asking, tokens), "qkv", strict=True)
        found = g.MultiHeadAttention(
            *(g.linear(x, f"{layer}.self_attn.{part}_proj", WIDTH, WIDTH) for x, part in parts),
            num_heads=HEADS,
        )
        found = g.linear(found, f"{layer}.self_attn.o_proj", WIDTH, WIDTH)
        tokens = normed(g.Add(tokens, found) if index else found, 1)
        found = _from_image(g, f"{layer}.cross_attn_token_to_image", g.Add(tokens, start), placed, image)
        tokens = normed(g.Add(tokens, found), 2)
        tokens = normed(g.Add(tokens, _perceptron(g, tokens, f"{layer}.mlp", WIDTH, 2048, WIDTH)), 3)
        found = _from_tokens(g, f"{layer}.cross_attn_image_to_token", placed, g.Add(tokens, start), tokens)
        image = normed(g.Add(image, found), 4)
    last = f"{name}.transformer.final_attn_token_to_image"
    tokens = g.Add(tokens, _from_image(g, last, g.Add(tokens, start), g.Add(image, places), image))
    tokens = g.norm(tokens, f"{name}.transformer.layer_norm_final_attn", WIDTH, 1e-5)

    def doubled(x, number, inputs, outputs, skip):
        """A transposed convolution. The four pixels that come of one stay side by side until the end."""
        kernel = g.weight(f"{name}.upscale_conv{number}.weight", inputs, outputs, 2, 2)
        x = g.MatMul(x, g.Reshape(g.Transpose(kernel, perm=[0, 2, 3, 1]), [inputs, -1]))
        return g.Add(g.Reshape(x, [0, -1, outputs]), g.Reshape(skip, [-1, outputs]))

    bias = g.weight(f"{name}.upscale_conv1.bias", 64)
    image = doubled(image, 1, WIDTH, 64, g.Add(g.cells(middle, 2), bias))
    image = g.BiasGelu(g.norm(image, f"{name}.upscale_layer_norm", 64, 1e-6), np.zeros(64))
    nested = g.Transpose(g.shaped(fine, height, 2, 2, width, 2, 2, 32), perm=[0, 3, 1, 4, 2, 5, 6])
    image = g.BiasGelu(doubled(image, 2, 64, 32, nested), g.weight(f"{name}.upscale_conv2.bias", 32))
    filters = (
        _perceptron(
            g, g.Gather(tokens, [2 + k], axis=1), f"{name}.output_hypernetworks_mlps.{k}", *[WIDTH] * 3, 32
        )
        for k in range(4)
    )
    logits = g.MatMul(g.Concat(*filters, axis=1), g.Transpose(image, perm=[0, 2, 1]))
    logits = g.Transpose(g.shaped(logits, -1, height, width, 2, 2, 2, 2), perm=[0, 1, 3, 5, 2, 4, 6])
    logits = g.shaped(logits, -1, 4, g.Shape(fine, end=2))
    expected = _perceptron(g, g.Gather(tokens, 1, axis=1), f"{name}.iou_prediction_head", *[WIDTH] * 3, 4)
    inputs = {
        "fine": (TensorProto.FLOAT16, ["4h", "4w", 32]),
        "middle": (TensorProto.FLOAT16, ["2h", "2w", 64]),
        "coarse": (TensorProto.FLOAT16, ["h", "w", WIDTH]),
        "points": (TensorProto.FLOAT, ["prompts", "points", 2]),
        "kinds": (TensorProto.INT64, ["prompts", "points"]),
        "mask": (TensorProto.FLOAT, ["masks", "rows", "columns"]),
        "has_mask": (TensorProto.FLOAT, []),
    }
    return g.model(inputs, {"logits": logits, "confidence": g.Sigmoid(expected)}, TensorProto.FLOAT)


def _mask_embedding(g):
    name, x = "prompt_encoder.mask_embed", g.Unsqueeze("mask", [3])
    for number, (inputs, outputs) in enumerate([(1, 4), (4, 16)], 1):
        kernel = g.weight(f"{name}.conv{number}.weight", outputs, inputs, 2, 2)
        bias = g.weight(f"{name}.conv{number}.bias", outputs)
        x = g.Transpose(
            g.Conv(g.Transpose(x, perm=[0, 3, 1, 2]), kernel, bias, strides=[2, 2]), perm=[0, 2, 3, 1]
        )
        x = g.BiasGelu(g.norm(x, f"{name}.layer_norm{number}", outputs, 1e-6), np.zeros(outputs))
    matrix, bias = g.affine(f"{name}.conv3", 16, WIDTH, 1, 1)
    none = g.weight("prompt_encoder.no_mask_embed.weight", 1, WIDTH)
    return g.apply(g.Mul(x, "has_mask"), matrix, g.Add(none, g.Mul(g.Sub(bias, none), "has_mask")))


def _cell_middles(g, height, width):
    """(h, w, 2): x and y, from 0 to 1."""
    rows, columns = (g.Cast(g.Squeeze(each), to=TensorProto.FLOAT) for each in (height, width))
    y, x = (g.Div(g.Range(0.5, count, 1.0), count) for count in (rows, columns))
    return g.Add(g.Mul(g.Reshape(x, [1, -1, 1]), [1.0, 0.0]), g.Mul(g.Reshape(y, [-1, 1, 1]), [0.0, 1.0]))


def _fourier(g, places):
    directions = g.weight("shared_image_embedding.positional_embedding", 2, WIDTH // 2)
    angles = g.Mul(g.MatMul(g.Sub(g.Mul(places, 2.0), 1.0), directions), 2 * math.pi)
    return g.Concat(g.Sin(angles), g.Cos(angles), axis=-1)


def _prompt_tokens(g):
    """The six that ask for outputs, the points, and the one that SAM 2 adds where it has no box."""
    asking = {"obj_score_token": 1, "iou_token": 1, "mask_tokens": 4}
    first = g.Concat(
        *(g.weight(f"mask_decoder.{k}.weight", count, WIDTH) for k, count in asking.items()), axis=0
    )
    last = g.weight("prompt_encoder.not_a_point_embed.weight", 1, WIDTH)
    kinds = g.Gather(g.weight("prompt_encoder.point_embed.weight", 4, WIDTH), "kinds")
    each = g.Concat(g.Shape("kinds", end=1), [1, 1], axis=0)
    return g.Concat(g.Expand(first, each), g.Add(_fourier(g, "points"), kinds), g.Expand(last, each), axis=1)


def _perceptron(g, x, name, *widths):
    names = ["proj_in", *(f"layers.{index}" for index in range(len(widths) - 3)), "proj_out"]
    for index, layer in enumerate(names):
        x = g.linear(g.Relu(x) if index else x, f"{name}.{layer}", *widths[index : index + 2])
    return x


# There are few tokens and many cells. So in both directions of attention, the cells' projections are moved to
# the tokens' side of each product, which halves the work.
def _by_head(g, tokens, name):
    """(prompts, heads, tokens, 16)."""
    return g.Transpose(
        g.Reshape(g.linear(tokens, name, WIDTH, WIDTH // 2), [0, 0, HEADS, -1]), perm=[0, 2, 1, 3]
    )


def _head_rows(g, name):
    return g.Reshape(g.weight(f"{name}.weight", WIDTH // 2, WIDTH), [HEADS, -1, WIDTH])


def _scores(g, by_head, name, cells):
    """(prompts, heads × tokens, cells), less the bias of the cells' projection `name`."""
    moved = g.Reshape(g.MatMul(by_head, _head_rows(g, name)), [0, -1, WIDTH])
    return g.MatMul(moved, g.Transpose(cells, perm=[0, 2, 1]))


def _from_image(g, name, tokens, placed, image):
    queries = g.Mul(_by_head(g, tokens, f"{name}.q_proj"), 0.25)
    mixed = g.MatMul(g.Softmax(_scores(g, queries, f"{name}.k_proj", placed)), image)
    values = g.Transpose(_head_rows(g, f"{name}.v_proj"), perm=[0, 2, 1])
    found = g.Transpose(g.MatMul(g.Reshape(mixed, [0, HEADS, -1, WIDTH]), values), perm=[0, 2, 1, 3])
    found = g.Add(g.Reshape(found, [0, 0, -1]), g.weight(f"{name}.v_proj.bias", WIDTH // 2))
    return g.linear(found, f"{name}.o_proj", WIDTH // 2, WIDTH)


def _from_tokens(g, name, placed, asked, tokens):
    keys = g.Mul(_by_head(g, asked, f"{name}.k_proj"), 0.25)
    bias = g.MatMul(keys, g.Reshape(g.weight(f"{name}.q_proj.bias", WIDTH // 2), [HEADS, -1, 1]))
    scores = _scores(g, keys, f"{name}.q_proj", placed)
    by_head = g.Add(g.shaped(scores, g.Shape(keys, end=3), -1), bias)
    powers = g.Exp(g.Sub(by_head, g.ReduceMax(by_head, [2])))  # Softmax is slow along any axis but the last.
    weights = g.Reshape(g.Div(powers, g.ReduceSum(powers, [2])), g.Shape(scores))
    matrix, bias = g.affine(f"{name}.o_proj", WIDTH // 2, WIDTH)
    values = g.MatMul(_by_head(g, tokens, f"{name}.v_proj"), g.Reshape(matrix, [HEADS, -1, WIDTH]))
    # Each head's weights add up to 1, so they can carry the bias.
    values = g.Reshape(g.Add(values, g.Div(bias, float(HEADS))), [0, -1, WIDTH])
    return g.MatMul(g.Transpose(weights, perm=[0, 2, 1]), values)


def graphs():
    """By file name. An encoder is known by its number of blocks."""
    return {"decoder.onnx": decoder()} | {f"encoder-{sum(size.blocks)}.onnx": encoder(size) for size in SIZES}


@click.command(help=__doc__)
def write():
    for name, model in graphs().items():
        (GRAPHS / name).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    write()
