"""Runs one recipe of docs/retrieval.md, for test_retrieval.py, in the frameworks' own environment.

It reads the code, the passages and their embeddings as JSON from the standard input, and prints the
texts that each of the recipe's searches found.
"""

import json
import sys

job = json.load(sys.stdin)
embed = job["embeddings"].__getitem__


def langchain_model():
    from langchain_core.embeddings import Embeddings

    class Fixed(Embeddings):
        def embed_query(self, text):
            return embed(text)

        def embed_documents(self, texts):
            return [embed(text) for text in texts]

    return Fixed()


def llama_index_model():
    from llama_index.core.embeddings import BaseEmbedding

    class Fixed(BaseEmbedding):
        def _get_text_embedding(self, text):
            return embed(text)

        def _get_query_embedding(self, query):
            return embed(query)

        async def _aget_query_embedding(self, query):
            return embed(query)

    return Fixed()


def text_of(row):
    return row.page_content if hasattr(row, "page_content") else row.text


MODELS = {"embeddings": langchain_model, "embed_model": llama_index_model, "embed": lambda: embed}

# A recipe runs as a script would: SQLAlchemy looks for a model's annotations in its module.
names = globals()
names |= {"passages": job["passages"], "question": job["question"]}
names[job["model"]] = MODELS[job["model"]]()
exec(job["code"], names)
json.dump({name: [text_of(row) for row in names[name]] for name in job["searches"]}, sys.stdout)
