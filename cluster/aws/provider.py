"""Ray's node provider for EC2, which also tries a group's other instance types when one has no capacity.

Ray's own autoscaler turns to another node type only after a time-out, and asks for a sold-out one for ever.
"""

import logging
from typing import Any

from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.tags import TAG_RAY_USER_NODE_TYPE

ALTERNATIVES = "alternative_instance_types"  # in the provider's config, by node type

logger = logging.getLogger(__name__)


class FallbackNodeProvider(AWSNodeProvider):
    def create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> dict[str, Any]:
        """EC2 may refuse a request or fill only part of it. Either way the next type is asked for the rest."""
        alternatives = self.provider_config[ALTERNATIVES].get(tags.get(TAG_RAY_USER_NODE_TYPE), [])
        created: dict[str, Any] = {}
        refusal: NodeLaunchException | None = None
        for instance_type in (node_config["InstanceType"], *alternatives):
            try:
                created |= super().create_node(
                    node_config | {"InstanceType": instance_type}, tags, count - len(created)
                )
            except NodeLaunchException as error:
                logger.warning("EC2 gave no %s: %s", instance_type, error.description)
                refusal = error
            if len(created) == count:
                return created
        # After an error the autoscaler keeps what was created and asks again at once, and not after ten minutes.
        raise refusal or NodeLaunchException("InsufficientInstanceCapacity", f"Got {len(created)} of {count}.", None)
