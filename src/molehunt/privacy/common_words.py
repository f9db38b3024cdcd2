"""English words that are also personal names or account names.

In file names and notes these are ordinary words far more often than names, so `name_matcher` needs more context to
match one. A dictionary would not do: it also lists words that are mostly names, such as smith, john and lee.
"""

_CALENDAR_WORDS = """
    april august autumn day days december dec early easter eve february friday jan january jul july jun june mar march
    may monday noon november october season september spring summer sun sunday week weeks winter
"""
_FUNCTION_WORDS = """
    ago all am an and any are as at be but by can da de del den der di do done du due each el for go had has he her him
    his how if in is it la le long low many me more most much my new no not now of off old on one or other our out over
    per see shall she so soon ten than the them then to too top two un up us van very von was we well who why will with
    yet you
"""
_BUSINESS_WORDS = """
    art ball bank banks bar base bell best bill bills block board bond book books booth box branch bridge buck call
    camp car card case cash chance chart check chip church close cloud code cook core cost council court cross
    deal dear drew drive fair faith fee field fields file files fine fish flood forest free friend front gate gates
    gift glass gold good grace grade grant guy hall hand hard head hill home hope hotel house hunt job joy judge just
    key keys king lake land lane large last law lead light line link list little lock log love major man mark market
    marks max mean means miles min model money near net news note notes pace pack page park part pay peer peers pin
    place plan plant pool port post power powers press price prior quick range rank ray read real rice rich right ring
    risk river road rock roll rose rule rush sale sales salary score share sharp sheet shop short small speed stage
    stamp standard star state stock stone storm story street strong sue table tax time times town trip wait walk wall
    ward watch water way wise wood word work worth year young
"""
_COLOURS_AND_DIRECTIONS = "black blue brown east gray green grey north red south west white"
_ROLE_WORDS = """
    account accounting accounts address adm admin administrator api app audit backup billing bot build com contact data
    default demo deploy desk dev doc docs email engineering export external finance git group guest help helpdesk hr
    info internal ip lab legal local machine mail manager marketing meeting name office operator ops payroll pc person
    print printer prod project public reception report reports review room root scan scanner security server service
    shared staff support system team temp test training user users web
"""

COMMON_WORDS = frozenset(
    " ".join([_CALENDAR_WORDS, _FUNCTION_WORDS, _BUSINESS_WORDS, _COLOURS_AND_DIRECTIONS, _ROLE_WORDS]).split()
)
