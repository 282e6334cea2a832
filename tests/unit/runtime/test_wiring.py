"""The actors that the product wires in."""

import threading

import pykka
from folkmoot.runtime.connection.wiring import wire
from folkmoot.runtime.home.runtime import Runtime


def test_pykka_and_the_threads_know_each_actor_by_its_class(tmp_path):
    runtime = Runtime(tmp_path, wire)
    started = [make().start_thread(print) for make in runtime.behaviours.values()]
    try:
        threads = {thread.name.partition("-")[0] for thread in threading.enumerate()}
        for name in ("Router", "AgentLoop", "BranchManager", "MeetingChair", "BoardActor"):
            assert pykka.ActorRegistry.get_by_class_name(name)
            assert name in threads
    finally:
        for actor in started:
            actor.stop()
        runtime.close()
