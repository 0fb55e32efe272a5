"""Lets a job's short-lived tensors take turns in the same memory, which is then still in cache."""

from nirtrain.backends.compiled.tape import Job, Ref, Store


class Pool:
    """`offsets` and `size` are in floats for each sample of a grain."""

    def __init__(self, job: Job) -> None:
        uses = [
            (index, argument.store)
            for index, call in enumerate(job.calls)
            for argument in call.arguments
            if isinstance(argument, Ref) and argument.store.is_local
        ]
        last_use = {store: index for index, store in uses}
        self.offsets: dict[Store, int] = {}
        self.size = 0
        live: list[Store] = []
        for index, store in uses:
            if store in self.offsets or store.keeps_zeros:
                continue
            live = [other for other in live if last_use[other] >= index]
            start = 0
            for other in sorted(live, key=self.offsets.__getitem__):
                if start + store.size <= self.offsets[other]:
                    break
                start = self.offsets[other] + other.size
            self.offsets[store] = start
            self.size = max(self.size, start + store.size)
            live.append(store)
