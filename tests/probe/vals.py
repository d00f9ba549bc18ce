import collections, dataclasses, enum, re, uuid, ipaddress, pathlib, fractions, functools, asyncio
from collections import OrderedDict, deque, Counter, defaultdict
from collections.abc import Sequence, Mapping
from dataclasses import dataclass, field, InitVar
from datetime import *
from decimal import Decimal
from typing import *
from zoneinfo import ZoneInfo
import pydantic
from pydantic import *
from pydantic.alias_generators import to_camel
import surefoot, dataclasses
app = surefoot.App()
B=ZoneInfo("Europe/Berlin")
@dataclass
class Charge: n:int
@dataclass
class Refund: n:int
class Col(enum.Enum): A="a"; T=(1,2)
class SE(enum.StrEnum): A="a"
class IE(enum.IntEnum): A=1
class Fl(enum.Flag): A=1; B=2
class DE(enum.Enum): A=Decimal("1.5"); D=date(2020,1,1)
class NT(NamedTuple): a:int; b:datetime
class TD(TypedDict, total=False): a:int; b:str|bytes
class Camel(BaseModel):
    model_config=ConfigDict(alias_generator=to_camel)
    dry_run: bool=False
class Extra(BaseModel, extra="allow"): a:int=1
class Comp(BaseModel, extra="forbid"):
    a:int
    @computed_field
    @property
    def b(self)->int: return self.a*2
class Ser(BaseModel):
    a:float
    @field_serializer("a")
    def s(self,v): return round(v,1)
class Fac(BaseModel):
    id: uuid.UUID=Field(default_factory=lambda:uuid.UUID(int=7))
    l: list[int]=[]
def mutated():
    f=Fac(); f.l.append(3); return f
class Bound(BaseModel):
    n: Annotated[int,Field(le=10),AfterValidator(lambda v:v*100)]
class Split(BaseModel):
    t: Annotated[list[str],BeforeValidator(lambda v:v.split(","))]
class Hash(BaseModel):
    pw:str
    @model_validator(mode="after")
    def h(self): self.pw="h:"+self.pw; return self
@dataclass
class Post:
    n:int
    d:int=field(init=False)
    def __post_init__(self): self.n*=2; self.d=self.n+1; self.hidden=self.n*7
@dataclass
class IV:
    n:int
    k:InitVar[int]=1
    def __post_init__(self,k): self.n*=k
@dataclass(frozen=True,slots=True)
class Fz:
    n:int
    def __post_init__(self): object.__setattr__(self,"n",self.n+1)
T=TypeVar("T")
class Box(BaseModel,Generic[T]): v:T
@dataclass
class DBox(Generic[T]): v:T
class Root(RootModel[list[str|bytes]]): pass
class Priv(BaseModel):
    a:int=1
    _p:int=PrivateAttr(default=0)
def priv():
    p=Priv(); p._p=5; return p
class AnyM(BaseModel): v:Any
class Lower(BaseModel, str_to_lower=True, use_enum_values=True): s:str; e:SE=SE.A
class Strict(BaseModel, strict=True): d:datetime; t:tuple[int,...]; u:uuid.UUID
class Js(BaseModel): j:Json[list[int]]
class Cached(BaseModel):
    a:int
    @functools.cached_property
    def c(self): return object()
def cached():
    c=Cached(a=1); c.c; return c
class Node(BaseModel): k:list["Node"]=[]; w:datetime|None=None
class Base(BaseModel): a:int
class Sub(Base): b:int
class Holder(BaseModel): x:Base
class Swap(BaseModel):
    a:int=Field(alias="b"); b:int=Field(alias="a")
class Path_(BaseModel): a:int=Field(0,validation_alias=AliasPath("x",0))
@dataclass
class NoCmp:
    a:int
    b:str|bytes=field(compare=False)
@dataclass(eq=False)
class NoEq: a:str|bytes
class MS(BaseModel):
    a:int
    @model_serializer
    def s(self): return f"<{self.a}>"
class Fut(BaseModel): w:FutureDatetime
class TDm(BaseModel, ser_json_timedelta="float"): t:timedelta
class Inf(BaseModel): f:float
class Url(BaseModel): u:HttpUrl
class ExIf(BaseModel): a:int=Field(5,exclude_if=lambda v:v==0)
UID=NewType("UID",int)
X100=Annotated[int,AfterValidator(lambda v:v*100)]
C=[(Charge|Refund,Refund(5)),(str|bytes,b"hello"),(list[Charge|Refund],[Refund(1),Charge(1)]),(dict[int|str,int],{1:1,"1":2}),(dict[int|str,int],{1:1}),
(dict[tuple[int,int],str],{(1,2):"a"}),(dict[bool,int],{True:1}),(dict[str|None,int],{None:1}),(dict[float,int],{1.0:1}),(dict[Fz,int],{Fz(1):1}),(dict[datetime,int],{datetime(2030,1,1,tzinfo=B):1}),
(float,1),(float,2**53+1),(float,-0.0),(int,True),(int,10**40),(int,10**5000),(int|float,1.0),(int|bool,True),(float|Decimal,Decimal("1.10")),(Decimal,Decimal("1E+3")),(Decimal,Decimal("-0")),(str,"a\0b"),(str,"\ud800"),(str,SE.A),(int,IE.A),(str|SE,SE.A),(int|IE,IE.A),(Col,Col.T),(Fl,Fl.A|Fl.B),(Fl,Fl(0)),(DE,DE.A),(DE,DE.D),(Literal[1,True],True),(Literal[SE.A],SE.A),(Literal[b"a"],b"a"),(Literal[Col.A],Col.A),
(date,datetime(2030,1,1)),(date,datetime(2030,1,1,5)),(date|datetime,datetime(2030,1,1)),(datetime,datetime(2030,10,27,2,30,fold=1,tzinfo=B)),(datetime,datetime(2030,3,31,2,30,tzinfo=B)),(datetime,datetime(2030,1,1,fold=1)),(datetime,datetime(1800,1,1,tzinfo=B)),(datetime,datetime(2030,1,1,tzinfo=timezone(timedelta(hours=1),"CET"))),(datetime,datetime(2030,1,1,tzinfo=UTC)),(datetime,datetime(2030,1,1,tzinfo=ZoneInfo("UTC"))),(datetime,datetime.min),(datetime,datetime.max.replace(tzinfo=B)),(time,time(9,tzinfo=B)),(AwareDatetime,datetime(2030,1,1,tzinfo=B)),(timedelta,timedelta.max),(timedelta,timedelta(days=-400,microseconds=1)),(str|date,date(2030,1,1)),(str|uuid.UUID,uuid.UUID(int=1)),(str|pathlib.Path,pathlib.Path("a")),
(list[int]|tuple[int,...],(1,)),(Sequence[int],(1,2)),(Sequence[int],deque([1])),(Sequence[int],range(3)),(Mapping[str,int],OrderedDict(a=1)),(deque[int],deque([1],maxlen=3)),(DefaultDict[str,list[int]],defaultdict(list,a=[1])),(DefaultDict[str,int],defaultdict(lambda:5,a=1)),(collections.Counter[str],Counter("aab")),(set[int]|frozenset[int],frozenset({1})),(AbstractSet[int],{1}),(dict[str,int],{"b":1,"a":2}),(tuple,(1,(2,))),(list,[(1,)]),(dict[str,Any],{"a":(1,)}),(dict,{1:2}),(dict,{"$notes":1,"$value":2}),(Any,{"$notes":1,"$value":2}),(dict[str,int],{"$notes":1}),(NT,NT(1,datetime(2030,1,1,tzinfo=B))),(tuple[int,datetime],NT(1,datetime(2030,1,1))),(TD,{"b":b"x"}),(TD,{"a":1,"z":2}),(bytes,b"\xff"),(bytes,bytearray(b"a")),(bytes,"abcd"),(str,b"abcd"),(complex,1+2j),(fractions.Fraction,fractions.Fraction(1,3)),(re.Pattern,re.compile("a",re.I)),(ipaddress.IPv4Address,ipaddress.IPv4Address("1.2.3.4")),(pathlib.PurePosixPath,pathlib.PurePosixPath("a")),(ZoneInfo,B),(UID,UID(1)),(type[Base],Sub),
(Camel,Camel(dryRun=True)),(Extra,Extra(z=(1,date(2030,1,1)))),(Comp,Comp(a=1)),(Ser,Ser(a=1.26)),(Fac,Fac()),(Fac,mutated()),(Bound,Bound(n=5)),(Split,Split(t="a,b")),(Hash,Hash(pw="x")),(Post,Post(2)),(IV,IV(2,3)),(Fz,Fz(1)),(set[Fz],{Fz(1),Fz(2)}),(Box[bytes|str],Box[bytes|str](v=b"a")),(Box[int],Box(v=1)),(Box,Box[date](v=date(2030,1,1))),(DBox[date|str],DBox(date(2030,1,1))),(Root,Root([b"a","a"])),(Priv,priv()),(AnyM,AnyM(v=(1,2))),(Lower,Lower(s="A",e="a")),(Strict,Strict(d=datetime(2030,1,1,tzinfo=B),t=(1,),u=uuid.UUID(int=1))),(Js,Js(j="[1]")),(Cached,cached()),(Node,Node(k=[Node(w=datetime(2030,1,1,tzinfo=B))])),(Base,Sub(a=1,b=2)),(Holder,Holder(x=Sub(a=1,b=2))),(BaseModel,Base(a=1)),(Swap,Swap(a=1,b=2)),(Path_,Path_(x=[4])),(NoCmp,NoCmp(1,b"a")),(NoEq,NoEq(b"a")),(MS,MS(a=1)),(TDm,TDm(t=timedelta(days=99999,microseconds=1))),(Inf,Inf(f=float("inf"))),(Url,Url(u="http://a.example")),(ExIf,ExIf(a=0)),(Base,Base.model_construct(a="x")),(Charge,Charge("7")),(Charge,Charge(None)),(Charge,Refund(1)),(Charge,{"n":1}),(X100,5),(list[X100],[5]),(Annotated[int,PlainSerializer(lambda v:v+1)],1),(Annotated[str,StringConstraints(strip_whitespace=True)]," a "),(Base64Bytes,b"aGk="),(Json[list[int]],"[1]"),(SecretStr,SecretStr("a")),(object,(1,)),(None,None),(Optional[Fac],None),(JsonValue,{"a":[1.0]}),(Any,float("nan")),(Any,{1:"a","1":"b"}),(Any,b"\xff"),(float,1e400),(Annotated[int,Field(strict=True)],1),(StrictBytes,b"a")]
def show(v):
    if isinstance(v,BaseModel): return f"{type(v).__name__}({show({k:x for k,x in v.__dict__.items() if k!='c'})},{sorted(v.model_fields_set)},{v.__pydantic_extra__},{v.__pydantic_private__})"
    if dataclasses.is_dataclass(v) and hasattr(v,"__dict__") and not isinstance(v,type): return f"{type(v).__name__}{show(dict(sorted(v.__dict__.items())))}"
    if type(v) is dict: return "{"+",".join(f"{show(k)}:{show(x)}" for k,x in v.items())+"}"
    if type(v) is list: return "["+",".join(map(show,v))+"]"
    if type(v) is set: return str(sorted(map(show,v)))
    if type(v) is int and v>10**100: return "big"+str(v%1000003)
    return ascii(v)
K={}
def make(i,ann,val):
    def arg(ctx,v): return show(v)
    arg.__annotations__={"v":ann,"return":str}
    def res(ctx): return val
    res.__annotations__={"return":ann}
    def fn(): return val
    fn.__annotations__={"return":ann}
    def step(ctx)->str:
        a=show(ctx.step("a",fn)); a0=ctx.step("b",lambda:a); ctx.sleep("s",0.01)
        return a if a==a0 else f"REPLAY {a0} / {a}"
    def sig(ctx)->str: return show(ctx.wait_for("s",ann))
    K[i]={f.__name__:app.task(f"{f.__name__}{i}",retry=surefoot.Retry(attempts=1))(f) for f in (arg,res,step,sig)}
for i,(a,v) in enumerate(C):
    try: make(i,a,v)
    except Exception as e: K[i]=e
