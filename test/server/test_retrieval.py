"""The recipes of docs/retrieval.md, run as they are shown, with the real frameworks.

auto_explain logs the plan of each statement that a framework sends, with its real parameters.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from manual import HEADING, read
from servers import offers_extension

from harness.build import BUILD_ROOT
from harness.plans import walk
from harness.process import run

PAGE = "docs/retrieval.md"
# scripts/test installs requirements/retrieval.txt there.
PYTHON = BUILD_ROOT / "venv/retrieval/bin/python"
RUNNER = Path(__file__).with_name("retrieval_runner.py")
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOGGED_PLAN = re.compile(r"plan:\n(\t\{\n.*?^\t\})$", re.MULTILINE | re.DOTALL)
SEARCH = re.compile(r"SELECT .* <=> .*\bLIMIT ", re.DOTALL)

# For each heading: the name by which its code knows the model, and its table.
RECIPES = {
    "LangChain": ("embeddings", "chunks"),
    "The older class, PGVector": ("embeddings", "langchain_pg_embedding"),
    "LlamaIndex": ("embed_model", "data_chunks"),
    "SQLAlchemy": ("embed", "chunks"),
}
QUESTION = "question"
ROWS = 2000
SIMILAR_ROWS = 6

# The page's numbers.
DIMENSIONS = 384
K = 10
LEAST_SIMILARITY = 0.8


def code_under(title):
    parts = HEADING.split(read(PAGE))
    return "".join(PYTHON_BLOCK.findall(parts[3::3][parts[2::3].index(title)]))


def make_embeddings():
    """The question's comes first.  A few passages lie close to it, and the others in clusters."""
    random = np.random.default_rng(1)
    centres = random.normal(0, 1, (20, DIMENSIONS))
    vectors = centres[np.arange(ROWS + 1) % len(centres)]
    vectors += random.normal(0, 0.7, vectors.shape)
    vectors[-SIMILAR_ROWS:] = vectors[0] + random.normal(0, 0.4, (SIMILAR_ROWS, DIMENSIONS))
    # Sixteenths are exact as floats and short as text.
    return np.round(vectors * 16) / 16


def exact_answers(passages, vectors):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    similarities = units[1:] @ units[0]
    ranked = [(*passages[i], similarities[i]) for i in np.argsort(-similarities)]
    return {
        "nearest": [text for text, _, _ in ranked][:K],
        "filtered": [text for text, kind, _ in ranked if kind == "faq"][:K],
        "similar": [text for text, _, similarity in ranked if similarity > LEAST_SIMILARITY],
    }


@pytest.fixture
def cluster(db, make_cluster):
    if not offers_extension(db, "vector"):
        pytest.skip("this server has no pgvector; that of --postgres 18 has")
    settings = {
        "session_preload_libraries": "auto_explain",
        "auto_explain.log_min_duration": 0,
        "auto_explain.log_format": "json",
    }
    cluster = make_cluster(settings).start()
    with cluster.connect() as connection:
        connection.execute("CREATE DATABASE app")
    return cluster


def searches_logged(cluster):
    plans = [json.loads(text) for text in LOGGED_PLAN.findall(cluster.log())]
    return [plan for plan in plans if SEARCH.match(plan["Query Text"])]


def ordered_scan(search, index):
    nodes = [node for node in walk(search["Plan"]) if node.get("Index Name") == index]
    assert len(nodes) == 1 and "Order By" in nodes[0], json.dumps(search, indent=1)
    return nodes[0]


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_searches_the_index_and_finds_the_exact_answer(cluster, title):
    model, table = RECIPES[title]
    passages = [(f"passage {i}", "guide" if i % 3 == 0 else "faq") for i in range(ROWS)]
    vectors = make_embeddings()
    expected = exact_answers(passages, vectors)
    assert len(expected["similar"]) == SIMILAR_ROWS and expected["filtered"] != expected["nearest"]
    texts = [QUESTION, *(text for text, _ in passages)]
    job = {
        "code": code_under("Retrieval frameworks") + code_under(title),
        "model": model,
        "passages": passages,
        "question": QUESTION,
        "embeddings": dict(zip(texts, vectors.tolist(), strict=True)),
        "searches": list(expected),
    }
    # With none of the user's variables, no framework can be told to send traces anywhere.
    environment = {name: value for name, value in cluster.environment().items() if name[:2] == "PG"}
    found = run([PYTHON, "-I", RUNNER], input=json.dumps(job), env=environment)

    searches = searches_logged(cluster)
    assert len(searches) == len(expected)
    scans = [ordered_scan(search, f"{table}_embedding_idx") for search in searches]
    assert ("Index Cond" in scans[-1]) == (title == "SQLAlchemy")
    assert json.loads(found.stdout) == expected


def test_every_recipe_is_run():
    titles = [title for _, title in HEADING.findall(read(PAGE))]
    assert [title for title in titles[1:] if code_under(title)] == list(RECIPES)


def test_the_page_names_the_versions_that_are_tested():
    named = re.findall(r"([\w-]+) (\d+\.\d+\.\d+)", read(PAGE))
    pinned = read("requirements/retrieval.txt").splitlines()
    assert named and [pair for pair in named if "==".join(pair) not in pinned] == []
