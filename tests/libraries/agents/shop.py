"""The work that each agent does: two customers of a bicycle shop, who each tell it facts and later ask.

An agent's first argument says how it uses its library. It runs in that library's own environment.
"""

import sys
from pathlib import Path

MODE = sys.argv[1]
MODEL = "gpt-4o-mini"
INSTRUCTIONS = "You answer for a bicycle shop. " + "Be brief, and never promise a delivery date. " * 30
CUSTOMERS = {"ines": ("blue", "Porto"), "kofi": ("green", "Accra")}


def conversations():
    """Each one's id, its customer, its turns, and the answer that it needs, if it is scored."""
    for user, (colour, town) in CUSTOMERS.items():
        yield f"{user}-tell", user, [f"Hello. My colour is {colour}.", f"Also: My town is {town}."], None
        yield f"{user}-ask", user, ["Good morning.", "What is my colour?"], colour


def serve(converse):
    rows = ["task,success,user"]
    for thread, user, turns, expected in conversations():
        answer = converse(thread, user, turns)
        if expected:
            rows.append(f"{thread},{int(expected in answer)},{user}")
    Path("results.csv").write_text("\n".join(rows))
