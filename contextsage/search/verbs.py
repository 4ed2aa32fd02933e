"""Knows the irregular forms of English verbs, which no stemmer joins.

A question asks "when did she go", and the answer says "I went".
"""

from contextsage.search.query import Term, TermWeight

# Forms that are more often another word, such as "bit", "ground" and "rose", are left out.
_VERBS = """
become became, begin began begun, bleed bled, blow blew blown, break broke broken, bring brought,
build built, buy bought, catch caught, choose chose chosen, come came, deal dealt, dig dug,
draw drew drawn, drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed,
feel felt, fight fought, find found, flee fled, fly flew flown, forget forgot forgotten,
forgive forgave forgiven, freeze froze frozen, get got gotten, give gave given, go goes went gone,
grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known,
lay laid, lead led, leave left, lend lent, lose lost, make made, mean meant, meet met,
overcome overcame, pay paid, rebuild rebuilt, rewrite rewrote rewritten, ride rode ridden,
ring rang rung, run ran, say said, see saw seen, seek sought, sell sold, send sent,
shake shook shaken, shoot shot, show shown, sing sang sung, sink sank sunk, sit sat, sleep slept,
speak spoke spoken, spend spent, stand stood, steal stole stolen, stick stuck, strike struck,
swim swam swum, take took taken, teach taught, tear tore torn, tell told, think thought,
throw threw thrown, understand understood, wake woke woken, wear wore worn, win won,
withdraw withdrew withdrawn, write wrote written
"""
_FORMS = {form: verb.split() for verb in _VERBS.split(",") for form in verb.split()}


def add_verb_forms(term: Term) -> Term:
    """Lets a word of the query also match the other forms of its verb."""
    first, *rest = term.spellings[0]
    if rest or term.weight is not TermWeight.WHOLE or first not in _FORMS:
        return term
    return term._replace(spellings=tuple((form,) for form in _FORMS[first]))
