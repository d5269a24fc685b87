"""SmolLM2's published weights as the GGUF file that llama.cpp reads, with no need for torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


def convert(folder: Path, target: Path) -> None:
    model, tokenizer = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, model, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model["num_hidden_layers"])
    rotary_heads = {"q_proj": model["num_attention_heads"], "k_proj": model["num_key_value_heads"]}
    for name, tensor in _tensors(folder / "model.safetensors"):
        if heads := rotary_heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where transformers pairs each head's two halves.
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: gguf.GGUFWriter, model: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    writer.add_block_count(model["num_hidden_layers"])
    writer.add_context_length(model["max_position_embeddings"])
    writer.add_embedding_length(model["hidden_size"])
    writer.add_feed_forward_length(model["intermediate_size"])
    writer.add_head_count(model["num_attention_heads"])
    writer.add_head_count_kv(model["num_key_value_heads"])
    writer.add_rope_freq_base(model["rope_theta"])
    writer.add_layer_norm_rms_eps(model["rms_norm_eps"])

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(model["bos_token_id"])
    writer.add_eos_token_id(model["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(file: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """A safetensors file is a length, a JSON index of that length, and the data, here in bfloat16."""
    raw = np.asarray(np.memmap(file, np.uint8, "r"))
    start = 8 + int.from_bytes(bytes(raw[:8]), "little")
    for name, entry in json.loads(bytes(raw[8:start])).items():
        if name != "__metadata__":
            data = raw[start:][slice(*entry["data_offsets"])]
            yield name, gguf.dequantize(data, gguf.GGMLQuantizationType.BF16).reshape(entry["shape"])
