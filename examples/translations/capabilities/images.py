"""Screenshots that show where a key is used. Only a cleaned copy is kept, and only while a branch has the key."""

from dataclasses import asdict
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Body, Response
from psycopg.types.json import Jsonb

from surefoot import Context, Fail, File
from surefoot.kinds import image

from ..core import operations, stores
from ..core.access import Caller
from ..core.app import app
from ..core.db import Db
from ..core.operations import Operation, operation
from ..core.refusals import Refusal
from ..core.web import UPLOAD_ROUTE, Page, Text, Upload, download

router = APIRouter(tags=["images"])
LONGEST_SIDE = 1600


@router.post("/projects/{project}/images", **UPLOAD_ROUTE)
def request_image(caller: Caller, project: UUID, upload: Upload, key: Text) -> Any:
    """The body is the picture. The image has the id of this operation."""
    with caller.session() as db:
        return operations.request(db, clean, project, "translator", upload=upload, key=key)


@router.get("/projects/{project}/images")
def list_images(caller: Caller, project: UUID, page: Page = 0) -> Any:
    with caller.session() as db:
        db.require(project, "viewer")
        return db.page(
            """
            select id, array(select key from attachments where image = id order by key) as keys
            from images where project = %s order by id
            """,
            project,
            page=page,
        )


@router.get("/images/{id}")
def download_image(caller: Caller, id: UUID) -> Response:
    with caller.session() as db:
        row = db.permitted(db.find("select * from images where id = %s for share", id))
        return download(stores.images(db.tenant), File(**row.file), "image/webp")


@router.put("/images/{id}/keys", status_code=204)
def set_keys(caller: Caller, id: UUID, keys: Annotated[set[Text], Body(embed=True, max_length=100)]) -> None:
    """With no keys left, the image is deleted."""
    with caller.session() as db:
        row = db.permitted(db.find("select * from images where id = %s for update", id), "translator")
        db.run("delete from attachments where image = %s", id)
        for key in keys:
            _attach(db, row.project, id, key)
        if not keys:
            db.run("delete from images where id = %s", id)
            stores.request_collection(db)  # a job deletes the file, so none goes missing during a backup


def _attach(db: Db, project: UUID, id: UUID, key: str) -> None:
    if not db.find(
        """
        select key from entries join branches on id = branch
        where project = %s and kind <> 'knowledge' and key_hash = key_hash(%s) limit 1
        """,
        project,
        key,
    ):
        raise Refusal("unknown_key")
    db.run("insert into attachments (image, key) values (%s, %s)", id, key)


@operation("image.clean", queue="images")
def clean(op: Operation) -> None:
    upload, store = File(**op.input["upload"]), stores.images(op.db.tenant)
    stores.hold_off_collection(op.db)
    try:
        file = image.resize(op.ctx.files, upload, LONGEST_SIDE, LONGEST_SIDE, "webp", into=store)
    except Fail as fault:
        if fault.code == "file_missing":
            raise Refusal("expired") from None
        if fault.code in ("bad_image", "too_large", "timeout", "memory", "crashed"):
            raise Refusal(fault.code, "Send a sound PNG, JPEG or WebP of at most 65 million pixels.") from None
        raise
    op.db.run("insert into images (id, project, file) values (%s, %s, %s)", op.id, op.project, Jsonb(asdict(file)))
    _attach(op.db, op.project, op.id, op.input["key"])
    op.succeed(image=op.id)


def request_pruning(db: Db, project: UUID) -> None:
    """Call this on removing entries. The job starts after the commit, and so sees every branch's removals."""
    prune.using(conn=db.conn, tenant=db.tenant).enqueue(project)


@app.task("image.prune", queue="images", guarantee="transactional")
def prune(ctx: Context, project_id: UUID) -> None:
    """Detach the keys that no branch has any more, and delete the images that this leaves with none."""
    db = Db(ctx.conn, ctx.tenant)
    db.run("select from images where project = %s order by id for update", project_id)
    db.run(
        """
        delete from attachments using images where images.id = image and images.project = %s and not exists (
          select from entries join branches on branches.id = branch
          where branches.project = images.project and kind <> 'knowledge' and entries.key = attachments.key
        )
        """,
        project_id,
    )
    unused = "delete from images where project = %s and not exists (select from attachments where image = id)"
    if db.run(unused, project_id):
        stores.request_collection(db)
