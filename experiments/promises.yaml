# Model-labelled: a language model read each message, and did not see what Détente had found in it.
#
# A promise says, without a condition or a hedge, that one of the sender's units will or will not do something in this
# phase, for which there is a legal order. A plain yes to a request is one too. `BUR` is a move to, or a hold or build
# in, Burgundy. `S BUR` is a support or convoy that aims there, and `not` marks a denial. Four promises
# that a later message withdrew or made conditional were taken out after a second reading.
#
# Each game is its path below the folder. A phase maps the numbers of its messages, from 0 in the order of sending, to
# their promises. `first` limits a game to the first messages of some phases. Every other message makes no promise.

Cicero and people:  # github.com/facebookresearch/diplomacy_cicero, MIT
  game_433761_ENGLAND_AG.json:
    S1901M: {5: DEN, 9: DEN, 11: [NWG, NTH, EDI], 13: DEN}
    F1901M: {4: NWY, 5: SWE, 9: SKA}
    F1902M: {16: HOL, 18: S SWE}
  game_434119_AUSTRIA_FRT.json:
    S1901M: {8: GAL, 11: GAL, 14: GAL}
    F1901M: {8: S RUM}
    S1902M: {2: S BUL, 6: BLA}
    F1902M: {3: S BUL, 9: [not BOH, not GAL]}
    S1903M: {8: SEV}
    F1903M: {11: ANK, 15: S SMY}
    F1905M: {13: CON}
    S1906M: {9: GRE}
    F1906M: {12: not RUM, 21: not S VEN}
    S1908M: {11: TRI}
    F1908M: {2: BOH}
  game_435500_FRANCE_AI.json:
    S1902M: {2: SPA}
    S1904M: {0: WES}
    F1906M: {2: TUN}
    S1908M: {11: VEN}
  game_437697_ENGLAND_GR.json:
    F1901M: {0: NWY, 8: MUN}
    F1902M: {0: NWY}
    F1906M: {7: NAO}
    F1907M: {0: EDI}
  game_439999_TURKEY_I.json:
    F1903M: {5: S BUD}
    S1904M: {0: [ANK, S BUD], 4: BUD, 5: S BUD}
    F1904M: {1: BUL}
  game_443777_ENGLAND_AIT.json:
    S1908M: {4: S MUN, 8: S MUN, 9: not S MUN}
    F1908M: {1: [S TUN, S MUN], 15: S TUN}
  game_445034_RUSSIA_AFGIT.json:
    S1901M: {7: BLA, 42: BLA}
    F1901M: {19: [GRE, CON], 25: TRI}
    S1902M: {10: STP, 11: NTH, 23: GAL, 30: ARM, 31: S BUL}
    F1902M: {11: CON, 18: ANK, 37: EAS, 46: S BUL}
    S1903M: {0: BAR, 2: NWG, 11: SMY, 14: BAR}
    F1903M: {12: CON, 14: S BUL, 20: S EDI}
    S1904M: {19: GRE}
    F1904M: {8: S GRE, 10: SMY, 16: GRE, 23: GRE}
    S1905M: {4: BLA, 5: S BUL, 15: GRE}
    F1905M: {12: BUL, 23: BUL}
    S1906M: {25: not SMY}
    F1906M: {11: ION}
    F1907M: {0: S BUL, 2: SIL}
    S1908M: {0: TYR, 6: AEG, 19: not GRE}
    F1908M: {4: VIE}
  game_447784_ITALY_RT.json:
    S1902M: {17: S BUL}
    S1903M: {4: S ANK}
    F1904M: {3: RUM, 5: GRE}
    S1905M: {5: BUL, 6: SER}
    F1905M: {5: TRI}
    S1906M: {10: S VIE}

Language models:  # github.com/Froehlich99/AI_Diplomacy. The terms of a proposal are conditional, so they are no promises.
  results/3game_experiment_v2/game3/lmvsgame.json:  # at 9f97e93c2c46b13fedd24fdfb3943f9e0d292855
    first: {F1901M: 29}
    F1901M:
      {0: ADR, 1: [SIL, GRE], 2: GRE, 4: NWY, 5: [ENG, not MAO, not BEL], 7: SPA, 11: BER, 12: BER,
       18: [not PRU, not BAL, LVN], 19: RUM, 21: [SWE, S RUM], 22: [RUM, UKR, not GAL], 23: GRE, 24: GRE,
       26: [SIL, BUL], 27: BUL}
  results/3game_experiment_v4/game3/lmvsgame.json:  # at 749ce2e45dc3a894d23c4bb57bf639d6caee6825
    first: {S1901M: 28}
    S1901M:
      {1: GAL, 5: [NTH, ENG], 6: ENG, 7: SPA, 8: SPA, 14: ION, 19: BOT, 20: RUM, 21: [UKR, MOS], 22: RUM, 24: BUL,
       26: [not TYR, not ADR, not VEN], 27: [not RUM, GAL]}
