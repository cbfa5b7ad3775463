"""The report: typed records (`model`), and building them from a store (`build.build_report`)."""
