"""Keys for runs that nobody watches: what starts one, who hears of it, and what it queues for."""

from typing import Annotated, Any, Literal, Required

from wf.language.syntax.fields import Count, Duration, InputName, Keys, Words, doc, either

PayloadInputs = Annotated[
    dict[InputName, Words], doc("For each input, the dotted path of its value in the event, such as `issue.number`.")
]


class Schedule(Keys, total=False):
    """Starts a run at set times."""

    cron: Required[Annotated[Words, doc("Five fields: minute, hour, day of the month, month, day of the week.")]]
    timezone: Annotated[Words, doc("An IANA zone, such as `Europe/Berlin`.", default="UTC")]
    inputs: Annotated[dict[InputName, Any], doc("The run's inputs.")]


class Webhook(Keys, total=False):
    """Starts a run for each signed `POST /hooks/NAME`."""

    secret: Required[Annotated[Words, doc("The name of the variable that holds the signing secret.")]]
    match: Annotated[dict[str, Any], doc("The value that the event must have at each dotted path.")]
    inputs: PayloadInputs


class Poll(Keys, total=False):
    """Starts a run for each new item that a command lists."""

    every: Required[Annotated[Duration, doc("How often the command runs.")]]
    bash: Required[Annotated[Words, doc("A command that prints a JSON array.")]]
    key: Required[Annotated[Words, doc("The dotted path of the value that tells one item from another.")]]
    inputs: PayloadInputs


class Triggers(Keys, total=False):
    """What starts the workflow under `wf serve --triggers`."""

    schedule: Annotated[list[Schedule], doc("Times.", min_length=1)]
    webhook: Annotated[Webhook, doc("Events from a forge.")]
    poll: Annotated[Poll, doc("Items from a command.")]


class Notifier(Keys, total=False):
    """Tells someone what has become of a run. It takes one of `url` and `bash`."""

    on: Required[
        Annotated[list[Literal["waiting", "failed", "completed", "cancelled", "abandoned"]], doc("When.", min_length=1)]
    ]
    url: Annotated[Words, doc("An Apprise URL. `$NAME` in it stands for that variable.")]
    bash: Annotated[Words, doc("A command that gets `{event, run}` as JSON on its standard input.")]


class NamedResource(Keys, total=False):
    """Something that only so many runs may use at once."""

    name: Required[Annotated[Words, doc("Runs that give the same name queue for it, in any project.")]]
    capacity: Annotated[Count, doc("How many runs may hold it.", default=1)]


class Concurrency(Keys, total=False):
    """Limits across all runs."""

    providers: Annotated[dict[str, Count], doc("By provider: the most agents at work.")]
    resources: Annotated[dict[str, Count], doc("By resource: its capacity, whatever a workflow says.")]


class Console(Keys, total=False):
    """The web console."""

    url: Annotated[Words, doc("Its address, for the link in a notification.")]


Notify = Annotated[list[Notifier], doc("Who is told when a run waits for a person or ends.")]
ResourceSetting = Annotated[
    Words | NamedResource, either("a name, or {name, capacity}"), doc("What its runs queue for, in order.")
]
