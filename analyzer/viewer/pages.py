"""The viewer's pages. Each is made from the query of its address, in a thread of its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from memtoll.analyzer.db.one_call import read_whole_call
from memtoll.analyzer.db.owners import OWNED, TOTALS, owner_calls, owner_cells, owner_trend
from memtoll.analyzer.db.queries import named_rows
from memtoll.analyzer.document import numbers
from memtoll.analyzer.render.html import templating
from memtoll.analyzer.render.html.charts.palette import SERIES
from memtoll.analyzer.render.html.pairs import TurnTable
from memtoll.analyzer.render.transcript import running_cost
from memtoll.analyzer.viewer import listing
from memtoll.analyzer.viewer.listing import CALLS, KINDS, PAGE_SIZE, CallFilter
from memtoll.analyzer.viewer.mirror import StoreMirror
from memtoll.analyzer.viewer.owner_charts import owner_charts
from memtoll.analyzer.viewer.reports import WHOLE_STORE, ReportCache, has_later_scores
from memtoll.proxy.common.cell import UNNAMED_ARM, cell_label
from memtoll.proxy.common.errors import InputError
from memtoll.proxy.common.text import composed
from memtoll.proxy.store.ablations import ablation_stores

PACKAGE = "memtoll.analyzer.viewer"

QueryParameters = Mapping[str, str]

_MOST_POINTS = 60  # on a line of a chart
_LONG_PAGE = 200  # runs, owners or entries


class NoSuchPage(InputError):
    pass


def _address(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, quote_via=quote)}" if given else path


def _label(row: Mapping[str, Any]) -> str:
    return cell_label(row["arm"] or UNNAMED_ARM, json.loads(row["factors"]))


def _page_number(query: QueryParameters) -> int:
    text = query.get("page", "1")
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise InputError(f"The page {text!r} is not a number from 1 up.")
    return int(text)


class ViewerPages:
    def __init__(self, mirror: StoreMirror, folder: Path) -> None:
        self._mirror = mirror
        self._reports = ReportCache(mirror, folder)

    def _render(self, template: str, version: int, /, **values: Any) -> str:
        """`version` is the mirror's from before anything was read, so a page never misses an update."""
        helpers = {"numbers": numbers, "address": _address, "label": _label, "running_cost": running_cost}
        page = templating.environment(PACKAGE).get_template(f"{template}.html.j2")
        return page.render(
            helpers | values, unnamed_arm=UNNAMED_ARM, mirror=self._mirror, store_version=version
        )

    def problem(self, title: str, message: str) -> str:
        return self._render("problem", self._mirror.version, heading=title, message=message)

    def runs(self, query: QueryParameters) -> str:
        version, page, search = self._mirror.version, _page_number(query), query.get("text", "")
        with self._mirror.cursor() as db:
            (totals,) = named_rows(
                db,
                """SELECT count(*) AS runs, sum(calls) AS calls, sum(outcomes) AS outcomes,
                    fsum(spent_usd) AS spent_usd, bool_or(cost_unknown) AS cost_unknown FROM viewer_runs""",
            )
            runs = named_rows(
                db,
                f"""FROM viewer_runs WHERE contains(lower(concat_ws(' ', run, arm, kind, factors)), lower(?))
                ORDER BY started_at DESC, run LIMIT {_LONG_PAGE + 1} OFFSET {(page - 1) * _LONG_PAGE}""",
                [search],
            )
        paging = {"page": page, "has_more": len(runs) > _LONG_PAGE, "search": search}
        return self._render(
            "runs",
            version,
            runs=runs[:_LONG_PAGE],
            totals=totals,
            ablations=len(ablation_stores(self._mirror.store)),
            **paging,
        )

    def calls(self, query: QueryParameters) -> str:
        version, overview = self._mirror.version, self._mirror.overview
        given = {name: query[name] for name in CallFilter.__struct_fields__ if query.get(name)}
        given |= {name: composed(given[name]) for name in ("task", "owner") if name in given}
        if "kind" in given and given["kind"] not in KINDS:
            raise InputError(f"No kind of call is called {given['kind']!r}. Choose from: {', '.join(KINDS)}.")
        with self._mirror.cursor() as db:
            last = overview.calls
            if before := query.get("before"):
                if (place := listing.place_of(db, before)) is None:
                    raise NoSuchPage(f"The store holds no call {before!r}.")
                last = place - 1
            calls, has_more = listing.list_calls(db, CallFilter(**given), last)
        return self._render(
            "calls", version, calls=calls, has_more=has_more, before=before, given=given, kinds=KINDS
        )

    def call(self, query: QueryParameters) -> str:
        version = self._mirror.version
        with self._mirror.cursor() as db:
            if not (whole := read_whole_call(db, query["id"], CALLS)):
                raise NoSuchPage(f"The store holds no call {query['id']!r}.")
            beside = listing.neighbours(db, whole.row["place"])
        turns = TurnTable(bounded=False)
        (call,) = turns.calls([whole.transcript])
        data = {"call": call, "turns": list(turns.places)}
        settings = json.dumps(json.loads(whole.row["params"]), indent=2, ensure_ascii=False)
        return self._render("call", version, call=whole.row, data=data, beside=beside, settings=settings)

    def owners(self, query: QueryParameters) -> str:
        version, page, search = self._mirror.version, _page_number(query), query.get("text", "")
        with self._mirror.cursor() as db:
            owners = named_rows(
                db,
                f"""SELECT owner, {TOTALS} FROM {CALLS}
                WHERE contains(lower(owner), lower(?)) AND {OWNED} GROUP BY owner
                ORDER BY cost_usd DESC, calls DESC, owner
                LIMIT {_LONG_PAGE + 1} OFFSET {(page - 1) * _LONG_PAGE}""",
                [composed(search)],
            )
        paging = {"page": page, "has_more": len(owners) > _LONG_PAGE, "search": search}
        return self._render("owners", version, owners=owners[:_LONG_PAGE], **paging)

    def owner(self, query: QueryParameters) -> str:
        version, page, name = self._mirror.version, _page_number(query), composed(query.get("name", ""))
        with self._mirror.cursor() as db:
            cells = owner_cells(db, name, CALLS)
            if not (chosen := [cell for cell in cells if query.get("cell") in (None, cell.label)]):
                raise NoSuchPage(
                    f"No call that counts has the owner {name!r}{' in that cell' if cells else ''}."
                )
            costliest = sorted(chosen, key=lambda cell: -(cell.cost_usd or 0))[: len(SERIES)]
            charts = list(owner_charts(owner_trend(db, name, costliest, _MOST_POINTS, CALLS)))
            calls = owner_calls(db, name, chosen, PAGE_SIZE + 1, (page - 1) * PAGE_SIZE, CALLS)
        return self._render(
            "owner",
            version,
            name=name,
            cells=cells,
            chosen=query.get("cell"),
            charts=charts,
            uncharted=len(chosen) - len(costliest),
            calls=calls[:PAGE_SIZE],
            page=page,
            has_more=len(calls) > PAGE_SIZE,
        )

    def report(self, query: QueryParameters) -> str:
        version, kept = self._mirror.version, self._reports.kept()
        studies = [key for key, it in kept.items() if it.kind == "study"]
        baseline = query.get("baseline", "")
        key = query.get("of") or (studies[0] if studies and not baseline else WHOLE_STORE)
        with self._mirror.cursor() as db:
            arms = db.execute(
                """SELECT arm FROM step_call_groups WHERE NOT builds
                UNION SELECT arm FROM tape_outcomes ORDER BY 1"""
            ).fetchall()
            is_behind = key in studies and has_later_scores(db, kept[key].saved)
        values = {"key": key, "kept": kept, "arms": [arm for (arm,) in arms], "baseline": baseline}
        try:
            shown = self._reports.page(key, baseline)
        except InputError as error:
            return self._render("viewed_report", version, **values, refusal=error.notice.text)
        is_ablation = key in kept and kept[key].kind == "ablation"
        return self._render(
            "viewed_report",
            version,
            **values | shown,
            texts=_address("/report/pair", of=key, baseline=baseline),
            calls_address="" if is_ablation else "/calls/",
            is_behind=is_behind,
            most_table_rows=None,
        )

    def pair(self, query: QueryParameters) -> str:
        asked = (query.get(name, "") for name in ("baseline", "task", "arm"))
        return msgspec.json.encode(self._reports.pair(query.get("of", WHOLE_STORE), *asked)).decode()

    def entries(self, query: QueryParameters) -> str:
        version, page, search = self._mirror.version, _page_number(query), query.get("text", "")
        ablations = {key: it.saved for key, it in self._reports.kept().items() if it.kind == "ablation"}
        with_entries = [key for key, saved in ablations.items() if saved.entries]
        key = query.get("of") or next(iter(with_entries or ablations), "")
        if key and key not in ablations:
            raise NoSuchPage("The store no longer keeps that ablation.")
        found = [it for it in ablations[key].entries if search.lower() in it.text.lower()] if key else []
        return self._render(
            "entries",
            version,
            ablations=ablations,
            key=key,
            entries=found[(page - 1) * _LONG_PAGE : page * _LONG_PAGE],
            unreported=len(ablation_stores(self._mirror.store)) - len(ablations),
            page=page,
            has_more=len(found) > page * _LONG_PAGE,
            search=search,
        )

    def version(self, query: QueryParameters) -> str:
        return str(self._mirror.version)
