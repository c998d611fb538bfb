"""A stand-in for the model in `vllm serve`, which then needs no GPU and no compiled kernels.

It replies with the ids of the prompt, so a test decides what the server must decode.
"""

from concurrent.futures import Future

from vllm.v1.executor.abstract import Executor
from vllm.v1.outputs import ModelRunnerOutput

_ANSWERS = {
    "get_kv_cache_layer_configs": [{}],
    "get_supported_tasks": [("generate",)],
    "compile_or_warm_up_model": [],
    "get_supported_kv_cache_layouts": [["LBHNC"]],
}


class EchoExecutor(Executor):
    def _init_executor(self):
        self._replies = {}

    def check_health(self):
        pass

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        return _ANSWERS.get(method, [None])

    def execute_model(self, scheduler_output, non_block=False):
        for request in scheduler_output.scheduled_new_reqs:
            self._replies[request.req_id] = iter(request.prompt_token_ids * 100)
        for name in scheduler_output.finished_req_ids:
            self._replies.pop(name, None)
        names = list(scheduler_output.num_scheduled_tokens)
        future = Future()
        future.set_result(ModelRunnerOutput(names, [[next(self._replies[name])] for name in names]))
        return future if non_block else future.result()
