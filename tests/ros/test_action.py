"""The action executor/imitate on the simulated cell, and the names that users' programs rely on."""

import json
from pathlib import Path

import pytest
from action_msgs.msg import GoalStatus
from mir_interfaces.action import Imitate
from mir_interfaces.srv import ResetObjects
from rcl_interfaces.srv import ListParameters
from rclpy.action import ActionClient
from ros_graph import wait_until
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from mir_ros.node import LATCHED, call_in_executor

TOPICS = """
    arm/command arm/status arm/stop joint_states camera/front_left/image_raw camera/front_right/image_raw
    embedding objects objects/markers objects/estimates objects/definition detected robot_description
    executor/news executor/question executor/outcome executor/imitate/_action/feedback
    sim_bridge/progress sim_bridge/plan sim_bridge/markers sim_bridge/view
    sim_bridge/plan_imitation/_action/feedback sim_cell/knock sim_cell/hand sim_cell/truth
"""
SERVICES = "arm/start executor/confirm executor/stop sim_bridge/cancel sim_cell/reset"
PARAMETERS = {
    "executor": "cell objects encoder colours demo out execute serve rehearse speed trials replans "
    "patience seed",
    "encoder": "cell objects encoder",
    "sim_bridge": "cell objects tracker",
    "sim_cell": "cell objects seed scatter",
}


def wait_for_result(future):
    wait_until(future.done)
    return future.result()


def call_service(graph, service_type, name, **fields):
    client = graph.node.create_client(service_type, name)
    wait_until(client.service_is_ready)
    return wait_for_result(client.call_async(service_type.Request(**fields)))


@pytest.fixture
def start_server(graph, tmp_path):
    """Starts the nodes, and returns a function that sends a goal and returns its handle and feedback list."""

    def start(**parameters):
        for name in ("sim_cell", "sim_bridge", "encoder"):
            graph.start(name, "/sim")
        executor = graph.start("executor", "/sim", serve=True, out=tmp_path, **parameters)
        executor.wait_for_output("Waiting for goals")
        client = ActionClient(graph.node, Imitate, "/sim/executor/imitate")
        wait_until(client.server_is_ready)

        def send_goal(bag):
            feedback = []
            goal = Imitate.Goal(demonstration=str(bag))
            return wait_for_result(
                call_in_executor(
                    graph.node,
                    lambda: client.send_goal_async(goal, lambda sent: feedback.append(sent.feedback)),
                )
            ), feedback

        return send_goal

    return start


@pytest.mark.smoke
def test_goals_are_refused_cancelled_and_completed_in_one_launch(graph, start_server, stack_bag):
    outcomes = graph.listen(String, "/sim/executor/outcome", LATCHED)
    detections = graph.listen(String, "/sim/detected", LATCHED)
    send_goal = start_server()

    response = wait_for_result(call_in_executor(graph.node, send_goal("nowhere")[0].get_result_async))
    assert response.status == GoalStatus.STATUS_ABORTED and "does not exist" in response.result.reason

    handle, feedback = send_goal(stack_bag)
    result = call_in_executor(graph.node, handle.get_result_async)
    wait_until(lambda: result.done() or any(message.progress > 0 for message in feedback))
    assert not send_goal(stack_bag)[0].accepted
    assert "arm is started" in call_service(graph, ResetObjects, "/sim/sim_cell/reset").message
    call_in_executor(graph.node, handle.cancel_goal_async)
    response = wait_for_result(result)
    assert (response.status, response.result.stop) == (GoalStatus.STATUS_CANCELED, "cancelled")

    handle, feedback = send_goal(stack_bag)
    response = wait_for_result(call_in_executor(graph.node, handle.get_result_async))
    assert response.status == GoalStatus.STATUS_SUCCEEDED, response.result.reason
    assert {"perceiving", "planning", "moving", "scoring"} <= {message.phase for message in feedback}
    stored = json.loads(Path(response.result.output_directory, "result.json").read_text())
    stacks = [[pair.top, pair.bottom] for pair in response.result.stacks]
    assert stacks == stored["stacks"] == json.loads(detections[-1].data)["stacks"] != []
    assert (stored["tracker"], stored["criteria"]) == ("sampling", 2)
    assert [json.loads(message.data)["stop"] for message in outcomes] == ["cancelled", None]


@pytest.mark.slow
def test_rehearsed_goal_waits_for_confirmation_and_names_are_stable(graph, start_server, stack_bag):
    commands = graph.listen(JointTrajectory, "/sim/arm/command")
    handle, feedback = start_server(rehearse=True)(stack_bag)
    result = call_in_executor(graph.node, handle.get_result_async)
    wait_until(lambda: result.done() or any(message.phase == "confirming" for message in feedback))

    assert {f"/sim/{name}" for name in TOPICS.split()} <= dict(graph.node.get_topic_names_and_types()).keys()
    assert {f"/sim/{name}" for name in SERVICES.split()} <= dict(
        graph.node.get_service_names_and_types()
    ).keys()
    for node, names in PARAMETERS.items():
        assert set(names.split()) <= set(
            call_service(graph, ListParameters, f"/sim/{node}/list_parameters").result.names
        )

    graph.call("/sim/executor/stop")
    assert wait_for_result(result).result.stop == "declined" and not commands
