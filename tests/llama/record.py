"""Records what `transformers` gives for SmolLM2, for `test_trained.py` to compare with.

python tests/llama/record.py > tests/llama/smollm2.json
"""

import json

import torch
import transformers

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "A GPU is fast at multiplying matrices because",
    "".join(f"{n} squared is {n * n}. " for n in range(1, 31)),  # more than one batch of prefill
]
TOKENS, BEST, EVERY = 32, 4, 1021

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
texts = []
for prompt in PROMPTS:
    given = tokenizer(prompt, return_tensors="pt")
    found = model.generate(
        **given, do_sample=False, max_new_tokens=TOKENS, output_logits=True,
        return_dict_in_generate=True,
    )  # fmt: skip
    logits, tokens = torch.cat(found.logits), found.sequences[0, -TOKENS:].tolist()
    best = logits.topk(BEST)
    texts.append(
        {
            "prompt": prompt,
            "prompt_tokens": given.input_ids[0].tolist(),
            "tokens": tokens,
            "text": tokenizer.decode(tokens),
            "best_tokens": best.indices.tolist(),
            "best_logits": best.values.double().round(decimals=5).tolist(),
            "sampled_logits": logits[:, ::EVERY].double().round(decimals=5).tolist(),
        }
    )
versions = {"transformers": transformers.__version__, "torch": torch.__version__}
print(json.dumps({"model": NAME, "versions": versions, "every": EVERY, "texts": texts}))
