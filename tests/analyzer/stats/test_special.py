import subprocess
import sys

SCRIPT = """
import sys
import memtoll.analyzer.commands.report
from memtoll.analyzer.stats import special
print({"scipy.special", "polars", "genai_prices", "numpy.f2py"} & set(sys.modules))
import scipy.special
print(all(getattr(special, name) is getattr(scipy.special, name) for name in special.__all__))
"""


def test_a_report_has_scipys_own_functions_without_the_slow_imports():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "set()\nTrue\n"
