"""How well a memory serves a language model. `python -m harness --help` has the options.

`walk` explores MiniGrid with a made-up battery, processor and joints, and then asks eight
questions. Without `--llm` it makes the call that a good agent would, and scores the tool's own
answer. `locomo` replays LoCoMo's conversations, a session an episode and a speaker a layer.
`emem-bench` replays scenes, and has run only on made-up ones. No real model has answered or judged
a replay.

`tool_choice` is 1 when the first tool called suits the question. `relevance` is the share of the
walk's own facts that the answer names (three are full marks), or whether its first point is near
the true one. `f1` and `bleu_1` compare tokens without case, punctuation or articles. They are not
stemmed as in LoCoMo's paper, so they cannot be compared with its tables. `hit_at_10` is from one
search for the question, whatever the agent does.

A call of a model that fails costs its question, and the run then exits with 1 after its report.
The report in JSON has the version 1.
"""
