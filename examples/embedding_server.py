"""A server that embeds and reranks. transformers runs the models, and fastbpe does all of the tokenizing.

pip install fastapi uvicorn torch transformers
python examples/embedding_server.py --port 8000
"""

import argparse
import base64
from typing import Annotated, Any, Literal

import torch
import uvicorn
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field
from transformers import AutoModel, AutoModelForSequenceClassification

import fastbpe

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MAX_LENGTH = 256
BATCH_SIZE = 32
Texts = Annotated[list[str], Field(min_length=1, max_length=256)]

embedding_enc = fastbpe.from_pretrained(EMBEDDER)
embedder = AutoModel.from_pretrained(EMBEDDER)
reranking_enc = fastbpe.from_pretrained(RERANKER)
reranker = AutoModelForSequenceClassification.from_pretrained(RERANKER)
app = FastAPI()


class EmbeddingBody(BaseModel, extra="forbid"):
    model: str = EMBEDDER
    input: str | Texts
    encoding_format: Literal["float", "base64"] = "float"


class RerankingBody(BaseModel, extra="forbid"):
    query: str
    documents: Texts


def as_tensors(arrays: dict[str, Any], rows: slice = slice(None)) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array[rows]) for name, array in arrays.items()}


@app.post("/v1/embeddings")
@torch.inference_mode()
def embed(body: EmbeddingBody) -> dict[str, Any]:
    texts = [body.input] if isinstance(body.input, str) else body.input
    inputs = as_tensors(embedding_enc.model_inputs(texts, max_length=MAX_LENGTH))
    mask = inputs["attention_mask"][..., None]
    vectors = torch.nn.functional.normalize((embedder(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))
    data = []
    for index, vector in enumerate(vectors.numpy()):
        embedding = vector.tolist() if body.encoding_format == "float" else base64.b64encode(vector).decode()
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": int(mask.sum()), "total_tokens": int(mask.sum())}
    return {"object": "list", "model": EMBEDDER, "data": data, "usage": usage}


@app.post("/v1/rerank")
@torch.inference_mode()
def rerank(body: RerankingBody) -> dict[str, Any]:
    """A long document becomes several overlapping rows, and gets the score of its best one."""
    try:
        rows = reranking_enc.model_inputs(
            body.query,
            body.documents,
            max_length=MAX_LENGTH,
            truncation="only_second",
            stride=32,
            return_overflowing_tokens=True,
        )
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
    documents = torch.from_numpy(rows.pop("overflow_to_sample_mapping"))
    batches = (as_tensors(rows, slice(start, start + BATCH_SIZE)) for start in range(0, len(documents), BATCH_SIZE))
    scores = torch.cat([reranker(**batch).logits[:, 0] for batch in batches])
    best = torch.full([len(body.documents)], -torch.inf).scatter_reduce(0, documents, scores, "amax")
    order = best.argsort(descending=True).tolist()
    return {"results": [{"index": index, "relevance_score": float(best[index])} for index in order]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve embeddings and reranking on this machine.")
    parser.add_argument("--port", type=int, default=8000)
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port)
