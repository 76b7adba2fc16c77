import pytest

from tests.support.cli import wait_until
from tests.support.faults import breakable_pipeline
from tests.support.ledger import Shipper, Verdict, judge
from tests.support.pipeline import SERVICES
from tests.support.servers import skip_if_unavailable


@pytest.mark.servers
@pytest.mark.timeout(1500)
@pytest.mark.own_servers
@pytest.mark.parametrize("nodes", [1, pytest.param(3, marks=pytest.mark.long)])
def test_no_acknowledged_build_is_lost_doubled_or_altered_by_kills_rebalances_and_outages(
    tmp_path, nodes
):
    with (
        skip_if_unavailable(),
        breakable_pipeline(tmp_path, nodes=nodes) as faults,
        Shipper(faults.pipeline.cluster, streams=200, builds_per_s=60, seed=1) as shipper,
    ):
        pipeline = faults.pipeline
        for service in SERVICES:
            faults.kill(service)
        for service in SERVICES:
            faults.scale(service)
        survivors = pipeline.running()
        wait_until(lambda: len(shipper.ledger) >= 2000, 300)
        shipper.builds_per_s = 3  # leaves the CPU to the servers as they start again
        faults.restart_kafka()
        if nodes > 1:
            shipper.builds_per_s = 20  # so that writes are under way as the node goes
        faults.restart_opensearch()
        after_faults = len(shipper.ledger)
        shipper.builds_per_s = 60
        wait_until(lambda: len(shipper.ledger) >= after_faults + 100, 300)
        shipper.finish()
        pipeline.wait_until_processed()

        print(f"{len(shipper.ledger)} builds through {dict(faults.done)}")
        assert judge(pipeline, shipper.ledger) == Verdict()
        assert [replica.stop() for replica in survivors] == [0, 0, 0]
