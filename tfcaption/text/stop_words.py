"""Function words, which are never chosen as keywords or attributes.

The lists here are model-written. They replace those of stopwordsiso for languages in which its
lists include things that images show, such as "Mann", "personne" or "женщина".
"""

from functools import cache

import stopwordsiso

from tfcaption.text.characters import fold_case

_STOP_WORDS = {
    "en": """
        a an the this that these those some any each every both either neither another other others
        all no not n't none such same several many much more most few lot lots one ones
        i me my we us our you your he him his she her hers it its they them their theirs
        himself herself itself themselves someone something somebody who whom whose which what
        's 're 've 'm 'll 'd am is are was were be been being do does did doing has have had having
        can ca could will wo would shall should may might must
        and or but nor so as if than then because while whilst when where how why though although
        about above across after against along alongside amid among amongst around at atop away
        before behind below beneath beside besides between beyond by down during for from in inside
        into near nearby next of off on onto out outside over past through throughout to toward
        towards under underneath until up upon via with within without
        there here very too also just only still even again almost together
        """,
    "zh": """
        的 地 得 之 了 着 过 们 吗 呢 吧 啊 呀 等 所 其 是 有 没 没有 不 在 正 正在 被 把 将 给
        让 对 向 朝 朝着 往 从 到 于 以 为 由 沿 沿着 和 与 跟 同 及 以及 或 或者 而 而且 并
        并且 但 但是 因为 所以 如果 当 时 也 都 还 还有 又 就 才 很 非常 太 更 最 会 能 要 可以
        来 去 我 你 他 她 它 我们 你们 他们 她们 它们 自己 这 那 这里 那里 什么 其他 其中 另
        另外 某 各 上 下 里 中 内 外 前 后 旁 边 上面 下面 里面 外面 前面 后面 中间 旁边 附近
        周围 之间 一起 一边 一旁 一下 一样 很多 许多 好多 多 个 只 位 名 条 件 些 张 辆 群 种
        之中 用 对着 向着 上边 下边 里边 左边 右边 其它 各种
        """,
    "de": """
        der die das des dem den ein eine einer eines einem einen kein keine dieser diese dieses
        diesem diesen andere anderen anderer alle beide einige mehrere viele ich du er sie es wir
        ihr ihm ihn ihnen sich man jemand etwas sein seine seiner seines seinem seinen ihre ihrer
        ihres ihrem ihren deren dessen ist sind war waren wird werden wurde hat haben kann können
        gibt und oder aber als wie wenn dass weil während wo was nicht auch nur sehr da dort hier an
        am ans auf aufs aus bei beim bis durch entlang für gegen herum hinter in im ins mit nach
        neben ohne über um unter von vom vor zu zum zur zwischen darauf daneben davor zusammen
        """,
    "es": """
        el la los las lo un una unos unas al del este esta estos estas ese esa otro otra otros otras
        algunos algunas varios varias muchos muchas todo toda todos todas cada su sus se le les él
        ella ellos ellas alguien algo que quien donde es son era ser está están estar hay ha han
        tiene tienen y e o u pero como cuando mientras no muy más también a ante bajo con contra de
        desde en entre hacia hasta para por sin sobre tras través alrededor cerca debajo delante
        dentro detrás encima frente junto lado
        """,
    "fr": """
        le la les un une des du de au aux ce cet cette ces autre autres quelques plusieurs beaucoup
        tout toute tous toutes chaque son sa ses leur leurs il elle ils elles on se lui eux y en qui
        que dont où est sont était être a ont avoir et ou mais comme quand tandis alors pendant ne
        pas très plus aussi à après avant avec chez contre dans depuis derrière devant entre par
        parmi pour sans sous sur vers autour côté près travers dessus dessous au-dessus au-dessous
        ensemble
        """,
    "hi": """
        एक कुछ कई सभी अन्य यह वह ये वे इस उस इन उन इसके उसके उसकी उसका उनके उनकी अपना अपनी अपने जो
        जिस जिसके जिसमें कोई किसी का की के को से में पर ने तक लिए साथ पास ऊपर नीचे सामने पीछे बीच
        अंदर बाहर ओर द्वारा और या तथा लेकिन कि जब जबकि भी ही तो नहीं बहुत है हैं था थी थे हो हुआ हुई
        हुए रहा रही रहे गया गई गए कर करता करती करते वाला वाली वाले
        """,
    "it": """
        il lo la i gli le un uno una questo questa questi queste quello quella altro altra altri
        altre alcuni alcune molti molte tutto tutti ogni suo sua suoi sue loro lui lei si ci ne che
        cui dove è sono era essere ha hanno sta stanno e ed o ma come quando mentre non molto più
        anche a ad al allo alla ai agli alle di del dello della dei degli delle da dal dallo dalla
        dai dagli dalle in nel nello nella nei negli nelle su sul sullo sulla sui sugli sulle con
        col per tra fra senza contro verso attraverso accanto davanti dentro dietro intorno sopra
        sotto vicino insieme
        """,
    "pt": """
        o a os as um uma uns umas este esta estes estas esse essa outro outra outros outras alguns
        algumas vários várias muitos muitas todo toda todos todas cada seu sua seus suas ele ela
        eles elas dele dela se lhe alguém algo que quem onde é são era ser está estão estar há tem
        têm e ou mas como quando enquanto não muito mais também ao aos à às de do da dos das em no
        na nos nas num numa por pelo pela pelos pelas com contra entre para sem sob sobre até atrás
        através cima dentro frente junto lado perto redor
        """,
    "ru": """
        я ты он она оно мы вы они его её ее их ему ей им него неё нее нем нём ней ним ними них себя
        свой своя своё свои своей своим своих этот эта это эти тот та те который которая которое
        которые котором которой другой другая другие все несколько много кто что где есть был была
        было были и а но или как когда пока не же ли бы очень также там здесь в во на с со к ко у о
        об от до из за по под над перед при про для без через между около возле вдоль вокруг рядом
        среди позади вместе
        """,
}


@cache
def load_stop_words(language: str) -> frozenset[str]:
    """Return the folded stop words of a primary language subtag; empty if it has no list."""
    words = _STOP_WORDS.get(language, "").split() or stopwordsiso.stopwords(language)
    return frozenset(fold_case(word, language) for word in words)
