"""Writes the tiny models beside this file, and what Python's libraries compute for them and for two real ones.

It needs torch, transformers 4.57, sentence-transformers, gguf and accelerate:

    python make.py SMOLLM2_135M_FOLDER MULTILINGUAL_MINILM_FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers
from sentence_transformers import SentenceTransformer
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

HERE = Path(__file__).parent
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<tool_call>"]
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CALL = {"function": {"name": "read", "arguments": {"path": "メモ.md", "lines": [1, 20]}}}
READ = {"name": "read", "description": "Reads a <file>, that's all.", "parameters": {"type": "object"}}
REQUEST: dict[str, Any] = {
    "tools": [{"type": "function", "function": READ}],
    "messages": [
        {"role": "system", "content": "You keep the books of a small shop, and you're brief."},
        {"role": "user", "content": "What did we sell on 2026-03-08?\n\n  東京の店の売上も教えてください。"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "Tea: 1,250 yen. Rice: 980 yen. The shop closed early, because of the snow."},
        {"role": "assistant", "content": "Tea and rice."},
        {"role": "user", "content": "Why did it close early?"},
    ],
}
TEXTS = ["We adopted a puppy.", "犬を飼い始めたのはいつ?", "The shop closed early because of the snow. " * 30]
SIZES = {
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
}
STRETCH = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}


def small_tokenizer() -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=SIZES["vocab_size"], special_tokens=CONTROLS, initial_alphabet=alphabet)
    tokenizer.train_from_iterator([json.dumps(REQUEST, ensure_ascii=False)], trainer)
    template = (HERE / "template.jinja").read_text()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=CONTROLS[0], eos_token=CONTROLS[2], chat_template=template
    )


def random_model(config: Any) -> Any:
    """Every weight is far from zero and from one, so that leaving any out shows."""
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=1.0 if "norm" in name else 0.0, std=0.25)
    return model


def write_gguf(path: Path, model: Any, tokenizer: Any, kind: Any) -> None:
    config, writer = model.config, gguf.GGUFWriter(path, model.config.model_type)
    writer.add_name(path.stem)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_file_type(gguf.LlamaFileType["MOSTLY_" + kind.name])

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in CONTROLS else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().float().numpy()
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        stored = kind if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weight, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def predicted(tokenizer: Any, folder: Path, **options: Any) -> dict[str, Any]:
    """The prompt, and the logits of the twenty likeliest tokens and of twenty others."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)
    prompt = tokenizer.apply_chat_template(
        REQUEST["messages"], tools=REQUEST["tools"], add_generation_prompt=True, enable_thinking=False
    )
    logits = model(torch.tensor([prompt])).logits[0, -1]
    tokens = logits.topk(20).indices.tolist() + list(range(100, 120))
    return {"prompt": prompt, "logits": [[token, round(logits[token].item(), 4)] for token in tokens]}


def main(chat_model: Path, embedder: str) -> None:
    torch.manual_seed(1)
    tokenizer, expected = small_tokenizer(), {}
    for name, config, kind in [
        ("llama", transformers.LlamaConfig(**SIZES, rope_scaling=STRETCH), torch.float16),
        ("qwen2", transformers.Qwen2Config(**SIZES, tie_word_embeddings=True), torch.float32),
        ("qwen3", transformers.Qwen3Config(**SIZES, head_dim=16, rope_theta=1e6), torch.bfloat16),
    ]:
        random_model(config).to(kind).save_pretrained(HERE / name)
        tokenizer.save_pretrained(HERE / name)
        for unused in ["special_tokens_map.json", "generation_config.json"]:
            (HERE / name / unused).unlink()
        tokenizer.backend_tokenizer.save(str(HERE / name / "tokenizer.json"), pretty=False)
        expected[name] = predicted(tokenizer, HERE / name)
    # Python's loader takes the head's size from its defaults, and not from the file.
    qwen3 = transformers.Qwen3Config(**SIZES, head_dim=16, rope_theta=1e6, tie_word_embeddings=True)
    for name, config, stored, options in [
        ("llama-f16.gguf", transformers.LlamaConfig(**SIZES), gguf.GGMLQuantizationType.F16, {}),
        ("qwen3-q8_0.gguf", qwen3, gguf.GGMLQuantizationType.Q8_0, {"config": qwen3}),
    ]:
        write_gguf(HERE / name, random_model(config), tokenizer, stored)
        expected[name] = predicted(tokenizer, HERE, gguf_file=name, **options)
    expected["SmolLM2-135M-Instruct"] = predicted(transformers.AutoTokenizer.from_pretrained(chat_model), chat_model)

    vectors = SentenceTransformer(embedder).encode(TEXTS, normalize_embeddings=True).tolist()
    embeddings = [[text, [round(value, 5) for value in vector]] for text, vector in zip(TEXTS, vectors)]
    parts = {"request": REQUEST, "embeddings": embeddings, **expected}
    lines = [f"{json.dumps(name)}: {json.dumps(part, ensure_ascii=False)}" for name, part in parts.items()]
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
