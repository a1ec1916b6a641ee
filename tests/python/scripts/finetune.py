"""Fine-tunes distilgpt2. Its argument is the phase in which to plant a fault at step 1, or 'healthy'."""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainerCallback, TrainingArguments

NAME = "distilbert/distilgpt2"
SENTENCES = [
    "The loss went up, and then it was not a number.",
    "Nobody knew why.",
    "They had printed every tensor.",
]

tokenizer = AutoTokenizer.from_pretrained(NAME)
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(NAME, attn_implementation="eager")
encoded = tokenizer(SENTENCES * 2, padding=True, return_tensors="pt")
labels = encoded.input_ids.masked_fill(encoded.attention_mask == 0, -100)
examples = [
    {"input_ids": ids, "attention_mask": mask, "labels": wanted}
    for ids, mask, wanted in zip(encoded.input_ids, encoded.attention_mask, labels, strict=True)
]


def in_forward(module, inputs, hidden):
    return hidden * hidden.log()  # forward


def in_backward(module, inputs, hidden):
    return hidden + (hidden - hidden.detach()).square().sum().sqrt()  # backward


class Plant(TrainerCallback):
    def on_step_begin(self, arguments, state, control, optimizer, **others):
        if state.global_step != 1:
            return
        if sys.argv[1] == "optimizer":  # most positions are never used, and so have only zeros to divide
            for group in optimizer.param_groups:
                group["eps"] = 0.0
        elif sys.argv[1] != "healthy":
            model.transformer.h[3].mlp.act.register_forward_hook(globals()[f"in_{sys.argv[1]}"])


arguments = TrainingArguments(
    "out",
    max_steps=2,
    per_device_train_batch_size=3,
    optim="adamw_torch",
    use_cpu=True,
    report_to=[],
    save_strategy="no",
    disable_tqdm=True,
)
Trainer(model, arguments, train_dataset=examples, callbacks=[Plant()]).train()  # optimizer
