"""An ablation's report: the ordinary one (`build.py`), and what an ablation adds to it."""
